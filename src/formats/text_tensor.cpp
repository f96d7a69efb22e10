#include "formats/text_tensor.h"

#include <strings.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <format>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/mapping.h"

namespace opdiff {
namespace {

constexpr std::string_view separators = " \t,;[]\"";

template <typename Number>
std::optional<Number> parse(std::string_view word) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number) : std::nullopt;
}

// It holds every 64-bit integer exactly.
long double number_of(std::string_view word, const Type& type) {
  const auto fail = [&](std::string_view cause) {
    return std::invalid_argument(std::format("\"{}\" {}", word.substr(0, 40), cause));
  };
  const auto is = [&](const char* text) { return strcasecmp(std::string(word).c_str(), text) == 0; };
  if (&type == &types::boolean && (is("true") || is("false"))) return is("true") ? 1 : 0;
  const bool is_real = type.kind == Type::Kind::real;
  const std::optional<long double> number =
      is_real ? std::optional<long double>(parse<double>(word)) : parse<long double>(word);
  if (!number) throw fail("is not a number; start a line of text with \"# \"");
  if (is_real) {
    if (std::isfinite(*number) && std::abs(*number) > type.largest * (1 + type.roundoff / 2))
      throw fail(std::format("is too large for {}", type.name));
    return *number;
  }
  const long double count = &type == &types::boolean ? 2 : std::ldexp(1.0L, type.bits());
  const long double lowest = type.is_signed_integer() ? -count / 2 : 0;
  if (*number != std::trunc(*number) || *number < lowest || *number >= lowest + count)
    throw fail(std::format("is no value of the type {}", type.name));
  return *number;
}

// Spreadsheets write #N/A or #### in place of a number, and that must not hide the rest of its line.
std::string_view without_comment(std::string_view line) {
  const size_t mark = line.find('#');
  const bool is_comment = mark != std::string_view::npos && (line.substr(mark).starts_with("# ") || line == "#");
  return is_comment ? line.substr(0, mark) : line;
}

// Takes the words of a line, unless they could be read in two ways.
std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  bool has_bare_comma = false;
  bool has_other_gap = false;
  for (size_t end = 0, start = 0; (start = line.find_first_not_of(separators, end)) != std::string_view::npos;) {
    const std::string_view gap = line.substr(end, start - end);
    const auto marks = std::ranges::count_if(gap, [](char c) { return c == ',' || c == ';'; });
    if (marks > (words.empty() ? 0 : 1)) throw std::invalid_argument("a field is empty");
    has_bare_comma |= gap == ",";
    has_other_gap |= line.contains('"');  // As in "1,234.5".
    has_other_gap |= !words.empty() && !gap.contains(',');
    end = std::min(line.find_first_of(separators, start), line.size());
    words.push_back(line.substr(start, end - start));
  }
  if (has_bare_comma && has_other_gap)
    throw std::invalid_argument("its commas may be decimal commas or separators; write numbers as 1234.5");
  return words;
}

}  // namespace

Value read_text_tensor(const std::string& path, const Type& type) {
  const Mapping file = Mapping::of_file(path);
  std::string_view text(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size());
  if (text.contains('\0')) throw Error(path + ": holds NUL bytes, so it is not UTF-8 text; save it as UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);

  std::vector<double> reals;
  std::vector<int64_t> integers;
  std::set<int64_t> widths;
  for (int64_t line_number = 1; !text.empty(); ++line_number) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
    try {
      const std::vector<std::string_view> words = words_of(without_comment(line));
      if (!words.empty()) widths.insert(std::ssize(words));
      for (const std::string_view word : words) {
        const long double number = number_of(word, type);
        if (type.kind == Type::Kind::real) {
          reals.push_back(static_cast<double>(number));
        } else {
          integers.push_back(number < 0 ? static_cast<int64_t>(number)
                                        : static_cast<int64_t>(static_cast<uint64_t>(number)));
        }
      }
    } catch (const std::invalid_argument& error) {
      throw Error(std::format("{}, line {}: {}", path, line_number, error.what()));
    }
  }
  if (widths.empty()) throw Error(path + ": holds no numbers");
  const int64_t count = std::ssize(reals) + std::ssize(integers);
  const int64_t width = *widths.begin();
  const Shape shape = widths.size() == 1 && width > 1 && width < count ? Shape{count / width, width} : Shape{count};
  return integers.empty() ? Value::of(type, shape, reals) : Value::of_integers(type, shape, integers);
}

}  // namespace opdiff
