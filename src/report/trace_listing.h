#pragma once

#include <functional>

#include "graph/op_stream.h"

namespace opdiff {

// Prints the recording's steps, groups and ops as it reads them. Returns whether the recording is whole.
bool show_trace(OpStream& recording, const std::function<void(const std::string&)>& print);

}  // namespace opdiff
