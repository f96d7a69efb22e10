#pragma once

#include "graph/onnx/call.h"
#include "judge/judge.h"

namespace opdiff::onnx {

// That of a node's first output that is not right, or else the loosest arithmetic of any.
struct NodeJudgement : Judgement {
  int output = 0;
  Value value;  // That output, or its item for a sequence. The misfits count in `value.view()`.

  // The rest is for Outcome::wrong. `reason` then says what is wrong, if there are no misfits to say it.
  bool is_wrong_shape = false;    // Or of a wrong type.
  bool is_lost_accuracy = false;  // A formula that is right but ill-conditioned explains it. `reason` says which.
  std::string worst_actual;       // For integers: all the digits, which a double may not hold.
  std::string worst_expected;
};

class NodeJudge {
 public:
  explicit NodeJudge(Depth depth = Depth::screened) : judge_(depth) {}

  // `backend` ran it. Those that are known to be plain CPUs do not round float32 operands to tf32.
  NodeJudgement judge(const Call& call, std::string_view backend = "");

 private:
  Judge judge_;
};

}  // namespace opdiff::onnx
