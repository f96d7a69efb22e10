#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opdiff {

// Escapes whatever a terminal would act on, and bytes that are not UTF-8. For text from a model or a backend.
std::string printable(std::string_view text);

// Of ASCII letters only.
std::string lower_case(std::string text);

// "1 op", "2 ops"
std::string counted(int64_t count, std::string_view noun);

// "41 KB"
std::string size_text(int64_t bytes);

// As one word of a shell command.
std::string shell_word(std::string_view text);

std::string joined(const std::vector<std::string>& parts, std::string_view separator);

}  // namespace opdiff
