#pragma once

#include <string>

namespace opdiff {

// Markdown that lists every op with a reference kernel and the arithmetic that it may use. It is docs/ops.md.
std::string ops_table();

}  // namespace opdiff
