#pragma once

#include <chrono>

#include "diagnose/progress.h"

namespace opdiff {

// One line on standard error that rewrites itself and is gone at the end. Silent unless that is a terminal.
class ProgressLine {
 public:
  ProgressLine();
  ~ProgressLine();

  void show(const Progress& progress);

 private:
  bool is_terminal_;
  std::chrono::steady_clock::time_point shown_at_;
};

}  // namespace opdiff
