// Puts an op's wrong elements into words.
#pragma once

#include "diagnose/results.h"
#include "graph/op.h"
#include "judge/judge.h"

namespace opdiff {

// A finding that names the op and says nothing yet about its values.
Finding finding_at(const Op& op, FaultKind kind);

// For a judgement that is wrong or unrepresentable.
Finding describe_fault(const Op& op, const Judgement& judgement);

}  // namespace opdiff
