#include "base/text.h"

#include <format>
#include <ranges>

namespace opdiff {

std::string printable(std::string_view text) {
  std::string result;
  // The library's debug form does the escaping. Quotes and backslashes are harmless, so they stay as they are.
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\"\\", start), text.size());
    const std::string quoted = std::format("{:?}", text.substr(start, end - start));
    result.append(quoted, 1, quoted.size() - 2).append(text.substr(end, 1));
    start = end + 1;
  }
  return result;
}

std::string counted(int64_t count, std::string_view noun) {
  return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  return parts | std::views::join_with(separator) | std::ranges::to<std::string>();
}

}  // namespace opdiff
