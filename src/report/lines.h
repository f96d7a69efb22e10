#pragma once

#include <format>
#include <string>

#include "base/text.h"

namespace opdiff {

// Text for a terminal. Every line is escaped as a whole, so no name from a model can act on the terminal.
class Lines {
 public:
  template <typename... Arguments>
  void add(std::format_string<Arguments...> format, Arguments&&... arguments) {
    const std::string line = std::format(format, std::forward<Arguments>(arguments)...);
    text_ += printable(std::string_view(line).substr(0, line.find_last_not_of(' ') + 1)) + "\n";
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace opdiff
