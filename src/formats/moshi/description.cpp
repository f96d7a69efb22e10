#include "formats/moshi/description.h"

#include <algorithm>
#include <charconv>
#include <format>
#include <set>

namespace opdiff::moshi {
namespace {

constexpr size_t largest_text = 64 << 20;
constexpr size_t longest_string = 1024;

// The text is not JSON: numbers may be inf or nan, and strings are not escaped. So this follows the schema, which
// tells where a string ends.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Description description() {
    Description result;
    std::set<std::string> keys;
    sequence('{', '}', [&] {
      const std::string key = string();
      if (!keys.insert(key).second) throw invalid(std::format("the key \"{}\" appears twice", key));
      expect(':');
      if (key == "tensor") {
        records(result.tensors, &Parser::tensor);
      } else if (key == "groups") {
        records(result.groups, &Parser::group);
      } else if (key == "forward_expand") {
        result.roots = ids();
      } else if (key == "nbytes") {
        result.payload_bytes = number<int64_t>();
      } else {
        throw invalid(std::format("the key \"{}\" is unknown", key));
      }
    });
    peek();
    if (at_ < text_.size()) throw invalid("more text follows the capture");
    for (const char* key : {"tensor", "groups", "forward_expand", "nbytes"}) {
      if (!keys.contains(key)) throw Invalid(std::format("the key \"{}\" is missing", key));
    }
    return result;
  }

 private:
  Invalid invalid(const std::string& what) const {
    return Invalid{std::format("at byte {}, {}{}", at_, at_ == text_.size() ? "where the file ends, " : "", what)};
  }

  char peek() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool take(std::string_view token) {
    peek();
    if (!text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  bool take(char token) { return take({&token, 1}); }

  void expect(char token) {
    if (!take(token)) throw invalid(std::format("'{}' is expected", token));
  }

  template <typename Item>
  void sequence(char open, char close, Item item) {
    expect(open);
    if (take(close)) return;
    item();
    while (take(',')) item();
    expect(close);
  }

  // In the pattern, '*' stands for anything up to the next quote.
  bool is_followed_by(size_t from, std::string_view pattern) const {
    Parser ahead(text_);
    ahead.at_ = from;
    for (const char token : pattern) {
      if (token == '*') {
        ahead.at_ = std::min(text_.find('"', ahead.at_), text_.size());
      } else if (!ahead.take(token)) {
        return false;
      }
    }
    return true;
  }

  // Ends at the first quote that `sequel` follows.
  std::string string(std::string_view sequel = "") {
    expect('"');
    const std::string_view rest = text_.substr(at_, longest_string + 1);
    for (size_t end = rest.find('"'); end != std::string_view::npos; end = rest.find('"', end + 1)) {
      if (!is_followed_by(at_ + end + 1, sequel)) continue;
      at_ += end + 1;
      return std::string(rest.substr(0, end));
    }
    throw invalid(std::format("a string does not end properly within {} bytes", longest_string));
  }

  template <typename Number>
  Number number() {
    peek();
    Number value{};
    const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
    if (error != std::errc()) throw invalid("a number is expected, within the range of 64 bits");
    at_ = end - text_.data();
    return value;
  }

  template <typename Number>
  std::vector<Number> numbers() {
    std::vector<Number> list;
    sequence('[', ']', [&] { list.push_back(number<Number>()); });
    return list;
  }

  std::vector<std::string> ids() {
    std::vector<std::string> list;
    sequence('[', ']', [&] { list.push_back(string()); });
    return list;
  }

  template <typename Record>
  void records(std::map<std::string, Record>& all, Record (Parser::*record)()) {
    sequence('{', '}', [&] {
      const std::string id = string();
      if (all.contains(id)) throw invalid(std::format("the id {} appears twice", id));
      expect(':');
      expect('[');
      all[id] = (this->*record)();
      expect(']');
    });
  }

  template <typename Value>
  Value then_comma(Value value) {
    expect(',');
    return value;
  }

  Parameters parameters() {
    using Form = Parameters::Form;
    if (take("null")) return {};
    if (take("true")) return {Form::flag, true};
    if (take("false")) return {Form::flag, false};
    if (peek() == '"') return {.form = Form::word, .word = string()};
    if (peek() == '[') return {.form = Form::list, .numbers = numbers<double>()};
    return {.form = Form::number, .numbers = {number<double>()}};
  }

  TensorRecord tensor() {
    TensorRecord record;
    record.op = then_comma(string());
    record.sources = then_comma(ids());
    record.parameters = then_comma(parameters());
    expect('[');
    record.type = then_comma(string());
    record.shape = then_comma(numbers<int64_t>());
    record.offset = then_comma(number<int64_t>());
    record.length = number<int64_t>();
    expect(']');
    expect(',');
    record.name = then_comma(string(R"(,"*",")"));
    record.group = then_comma(string());
    record.caller = string("]");
    return record;
  }

  GroupRecord group() { return {then_comma(string(R"(,"*",[)")), then_comma(string()), then_comma(ids()), ids()}; }

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace

Description parse_description(std::string_view text) {
  if (text.size() > largest_text) throw Invalid("it is larger than the limit of 64 MiB");
  return Parser(text).description();
}

}  // namespace opdiff::moshi
