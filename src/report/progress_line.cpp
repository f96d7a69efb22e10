#include "report/progress_line.h"

#include <unistd.h>

#include <cstdio>
#include <format>

#include "base/text.h"

namespace opdiff {
namespace {

constexpr const char* erase_line = "\r\033[K";

}  // namespace

ProgressLine::ProgressLine() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressLine::~ProgressLine() {
  if (is_terminal_) std::fputs(erase_line, stderr);
}

void ProgressLine::show(const Progress& progress) {
  const auto now = std::chrono::steady_clock::now();
  // The start of a graph is always shown, since a driver may then compile shaders for a long time.
  if (!is_terminal_ || (progress.done > 0 && now - shown_at_ < std::chrono::milliseconds(100))) return;
  shown_at_ = now;
  std::string text = "loading the model";
  if (const RunInfo* run = progress.run) {
    text = run->prompt_tokens == 0 ? std::format("step {}", progress.step)
           : progress.step == 0    ? "prompt"
                                   : std::format("decode step {} of {}", progress.step, run->decode_steps);
    if (!progress.stage.empty()) text = progress.stage;
    text += std::format(", {} {}", progress.stage.empty() ? "op" : "case", progress.done) +
            (progress.total > 0 ? std::format(" of {}", progress.total) : "");
    if (progress.faults > 0) text += ", " + counted(progress.faults, "fault");
  }
  std::fputs((erase_line + printable(progress.device) + ": " + text).c_str(), stderr);
}

}  // namespace opdiff
