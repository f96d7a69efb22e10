#include "judge/onnx/node_judge.h"

namespace opdiff::onnx {

NodeJudgement NodeJudge::judge(const Call&) {
  return {{Judgement::Outcome::not_judged, {}, "it has no reference kernel"}};
}

}  // namespace opdiff::onnx
