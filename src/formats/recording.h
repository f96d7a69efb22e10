// Files that hold a recorded run: a trace, or a moshi.cpp capture.
#pragma once

#include <memory>

#include "graph/op_stream.h"

namespace opdiff {

// Throws Error if the file cannot be read.
bool is_recording(const std::string& path);

// The files that the recording consists of.
std::vector<std::string> recording_files(const std::string& path);

// Throws Error if the file is no recording.
std::unique_ptr<OpStream> open_recording(const std::string& path);

}  // namespace opdiff
