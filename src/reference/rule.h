#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "graph/op.h"
#include "reference/arithmetic.h"
#include "reference/work.h"

namespace opdiff {

// Ties one op of a framework to a reference kernel.
struct Rule {
  std::string_view op;
  std::string_view variant;
  std::vector<Arithmetic> allowed;  // Tightest first.
  // Returns empty Work where an arithmetic does not apply to this op's types or parameters. The first always applies.
  std::function<Work(const Op&, Arithmetic)> plan;
  // If set, says why finite values that fit no arithmetic may still be honest, or returns nothing.
  std::function<std::string_view(const Op&)> unmodelled;

  std::string full_name() const { return full_op_name(op, variant); }
};

using Rules = std::vector<Rule>;

}  // namespace opdiff
