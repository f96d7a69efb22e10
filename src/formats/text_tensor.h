#pragma once

#include "tensor/value.h"

namespace opdiff {

// Reads numbers that white space, commas, semicolons or brackets separate. "# " starts a comment. The shape is
// [lines, columns] if there are several of each and the lines are equally long, and otherwise flat.
// Throws Error, naming the file, the line and the cause.
Value read_text_tensor(const std::string& path, const Type& type);

}  // namespace opdiff
