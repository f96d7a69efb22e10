#pragma once

#include <map>
#include <string>

namespace opdiff::ort {

// ONNX Runtime's own numbers.
enum class Level { none = 0, basic = 1, extended = 2, all = 99 };

constexpr const char* name_of(Level level) {
  return level == Level::none       ? "none"
         : level == Level::basic    ? "basic"
         : level == Level::extended ? "extended"
                                    : "all";
}

// The stage at which a run went wrong. `transfer` is a limit of the C API, and no fault.
enum class Failure { none, load, run, transfer, crash, hang };

struct Settings {
  std::string library;  // Empty for the pinned one.
  std::map<std::string, std::string> provider_options;
  Level level = Level::all;
  int threads = 0;  // 0 is ONNX Runtime's default.
};

}  // namespace opdiff::ort
