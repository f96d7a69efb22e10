#pragma once

#include "judge/judge.h"

namespace opdiff {

// Judges an op that has no reference kernel by the CPU backend's result for the same inputs. Neither side's rounding
// is known, so only close agreement is right and only a gross difference is wrong. Between them it is not judged.
Judgement judge_against_cpu(const Op& op, const Tensor& cpu_output);

}  // namespace opdiff
