#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "judge/tally.h"
#include "reference/rule.h"

namespace opdiff {

struct Judgement {
  enum class Outcome {
    right,
    wrong,
    unrepresentable,  // It made NaN or +Inf from finite inputs, as exact arithmetic would in the output type.
    not_judged,

  };

  Outcome outcome = Outcome::right;
  Arithmetic arithmetic = Arithmetic::exact;  // The tightest that fits, or the nearest if none does.
  std::string reason;                         // Why it was not judged.
  Misfits misfits;
  std::optional<Excess> excess;  // Set if the op is wrong although no single element is.
};

// Decides whether any arithmetic that an op may use explains its output.
class Judge {
 public:
  explicit Judge(Depth depth = Depth::screened) : depth_(depth) {}

  Judgement judge(const Op& op, const Rule& rule);

 private:
  Depth depth_;
  // Layers repeat, so the arithmetic that fitted an op's pattern before is tried first.
  std::unordered_map<std::string, Arithmetic> fitted_;
};

}  // namespace opdiff
