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

Finding finding_at(std::span<const Op> ops, FaultKind kind);

// "RMS_NORM + MUL"
std::string group_name(std::span<const Op> ops);
std::string group_name(const Finding& finding, const char* separator = " + ");

// For a judgement that is wrong or unrepresentable.
Finding describe_fault(const Op& op, const Judgement& judgement);
Finding describe_stray(const Op& op, const Stray& stray);

// These set the evidence too. `fused` is the wrong result of the op at `index`, when the ops ran together.
Finding describe_group_fault(const Fragment& alone, int index, const Tensor& fused, const Judgement& judgement);
Finding describe_stop(const Fragment& ops, const Stopped& stop);

}  // namespace opdiff
