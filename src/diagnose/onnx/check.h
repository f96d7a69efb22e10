// `check`, `replay` and `record` for ONNX. These throw Error for bad input.
#pragma once

#include "diagnose/check.h"

namespace opdiff::onnx {

// Whether the subject is an ONNX model, or a trace of one.
bool is_onnx(const Subject& subject);

// The model, its external data and its inputs.
std::vector<std::string> files_of(const Subject& subject);

// A run of the model, node by node.
std::unique_ptr<OpStream> open_model(const Subject& subject, const std::string& device);

// Each adds its runs and findings on one device to the results.
void check_model(const CheckRequest& request, const std::string& device, Results& results,
                 const ProgressListener& listener);
void replay_trace(const CheckRequest& request, const std::string& device, Results& results,
                  const ProgressListener& listener);

}  // namespace opdiff::onnx
