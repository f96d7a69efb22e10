#pragma once

#include "graph/onnx/model.h"
#include "graph/op_stream.h"

namespace opdiff::onnx {

Device builtin_device();

// Runs the model once for each sample, as steps from 0, in this process. A node that it cannot run throws Error.
std::unique_ptr<OpStream> run_builtin(std::shared_ptr<const Model> model, std::vector<NamedValues> samples,
                                      std::string name);

}  // namespace opdiff::onnx
