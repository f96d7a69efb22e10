#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.h"

namespace opdiff {

// Throws if `path` cannot be written or is one of `inputs` under any name. Call it before long work.
void check_output_path(const std::string& path, const std::vector<std::string>& inputs);

// False, with errno set, if the file is not open or the write fails.
bool write_all(const Descriptor& file, std::span<const std::byte> bytes);

// A file with no name on any disk.
Descriptor memory_file(const char* label, int64_t size = 0);

// Calls `fill` with a new file, open for reading and writing, and then gives that file the name `path`.
void replace_file(const std::string& path, const std::function<void(Descriptor)>& fill);

// A file ends up with either its old content or all of the new. Devices and pipes are written in place.
void write_atomically(const std::string& path, std::string_view content);

}  // namespace opdiff
