#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opdiff {

// Throws if `path` cannot be written or is one of `inputs` under any name. Call it before long work.
void check_output_path(const std::string& path, const std::vector<std::string>& inputs);

// A file ends up with either its old content or all of the new. Devices and pipes are written in place.
void write_atomically(const std::string& path, std::string_view content);

}  // namespace opdiff
