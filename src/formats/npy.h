// NumPy's array files, in either element order and byte order. These throw Error, naming the file and the cause.
#pragma once

#include <utility>

#include "tensor/value.h"

namespace opdiff {

// `name` is for messages.
Value parse_npy(std::span<const std::byte> bytes, const std::string& name);
Value read_npy(const std::string& path);

// The arrays with their names, in the file's order.
std::vector<std::pair<std::string, Value>> read_npz(const std::string& path);

}  // namespace opdiff
