#include "base/text.h"

#include <algorithm>
#include <cmath>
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

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

std::string counted(int64_t count, std::string_view noun) {
  return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string size_text(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size < 1e6) return std::format("{:.0f} KB", std::ceil(size / 1e3));
  return size < 1e9 ? std::format("{:.1f} MB", size / 1e6) : std::format("{:.1f} GB", size / 1e9);
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || std::string_view("_-./:").contains(c); };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  return parts | std::views::join_with(separator) | std::ranges::to<std::string>();
}

}  // namespace opdiff
