#pragma once

#include <functional>

#include "diagnose/results.h"
#include "diagnose/second_run.h"
#include "engines/llama_run.h"
#include "judge/judge.h"

namespace opdiff {

struct Progress {
  std::string_view device;
  int step = 0;
  int decode_steps = 0;
  int64_t done = 0;   // Ops of the current graph.
  int64_t total = 0;  // 0 while the model loads.
  int64_t faults = 0;
};
using ProgressListener = std::function<void(const Progress&)>;

// Judges every op of one run, to its end or its crash, and adds what it finds to the results.
class RunCheck {
 public:
  RunCheck(LlamaRun& run, Depth depth, Results& results, DeviceRun& summary, const ProgressListener& listener);

  // `second` may be null.
  void check(SecondRun* second);

 private:
  Judgement judge(const LlamaRun::OpRan& ran);
  std::string_view count(const Op& op, const Judgement& judgement);
  void count_stop(const EngineStopped& stop);

  LlamaRun& run_;
  Results& results_;
  DeviceRun& summary_;
  const ProgressListener& listener_;
  Judge judge_;
  std::string last_op_;
};

}  // namespace opdiff
