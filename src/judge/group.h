#pragma once

#include "judge/judge.h"

namespace opdiff {

struct GroupJudgement {
  int op = 0;  // The first whose result is not right, if any.
  Judgement judgement;
};

// Judges what some ops gave when a backend ran them as one graph. `alone` is a run of the same ops one at a time, in
// which each was right in the arithmetic given. `fused` is absent for a result that cannot be seen.
GroupJudgement judge_group(std::span<const Op> alone, std::span<const Arithmetic> arithmetic,
                           std::span<const Tensor> fused);

}  // namespace opdiff
