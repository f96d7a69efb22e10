#pragma once

#include <map>
#include <vector>

#include "engines/onnxruntime/host/library.h"

namespace opdiff::ort {

// Full names, such as "CUDAExecutionProvider".
std::vector<std::string> available_providers();

// Throws Failed.
void append_provider(OrtSessionOptions* options, const std::string& full_name,
                     const std::map<std::string, std::string>& settings);

}  // namespace opdiff::ort
