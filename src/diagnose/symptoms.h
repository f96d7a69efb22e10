// Puts an op's wrong elements into words.
#pragma once

#include "diagnose/results.h"
#include "graph/op.h"
#include "judge/judge.h"

namespace opdiff {

inline FaultKind fault_kind(const Stopped& stop) {
  return stop.cause == Stopped::Cause::hang ? FaultKind::hang : FaultKind::crash;
}

// A finding that names the op and says nothing yet about its values.
Finding finding_at(const Op& op, FaultKind kind);

// For a judgement that is wrong or unrepresentable.
Finding describe_fault(const Op& op, const Judgement& judgement);

}  // namespace opdiff
