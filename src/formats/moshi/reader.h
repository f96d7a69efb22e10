// Reads a moshi.cpp capture: NAME.json and NAME.tensors. A path may name either.
#pragma once

#include <memory>

#include "graph/op_stream.h"

namespace opdiff::moshi {

// The files have no magic number, so this goes by the extension.
bool names_capture(const std::string& path);

// NAME.json, then NAME.tensors.
std::vector<std::string> capture_files(const std::string& path);

// Throws Error if the capture is invalid.
std::unique_ptr<OpStream> read_capture(const std::string& path);

}  // namespace opdiff::moshi
