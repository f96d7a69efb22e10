#pragma once

#include <optional>
#include <string>

#include "diagnose/check.h"

namespace opdiff {

struct CheckOptions {
  CheckRequest request;
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_file;
  std::optional<std::string> json;
  double timeout_seconds = 120;
  bool verbose = false;
};

// Returns the exit status.
int run_check(CheckOptions options);

// Throws if `emit` could not write there, or would replace one of the inputs.
void check_json_path(const std::optional<std::string>& json_path, const std::vector<std::string>& inputs);

// Prints `text`, and writes `json` to `json_path` if there is one. With "-" the JSON is printed instead.
void emit(const std::string& text, const std::string& json, const std::optional<std::string>& json_path);

}  // namespace opdiff
