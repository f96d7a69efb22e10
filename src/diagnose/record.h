#pragma once

#include "diagnose/progress.h"
#include "diagnose/results.h"
#include "diagnose/subject.h"

namespace opdiff {

struct Recorded {
  int64_t ops = 0;
  int64_t bytes = 0;
  Verdict verdict = Verdict::pass;  // Nothing is judged: `fail` means that a backend stopped the run.
  std::string remark;               // Why it is not a pass.
};

// Saves the subject's ops as a trace. A file at `path` is replaced only once the subject has started.
Recorded record(const Subject& subject, const std::string& device, const std::string& path,
                const ProgressListener& listener);

}  // namespace opdiff
