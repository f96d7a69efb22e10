#include "reference/norm.h"

#include "base/parallel.h"
#include "reference/ggml/rules.h"

namespace opdiff {

Rules ggml_norm_rules() {
  using enum Arithmetic;
  return {
      {"RMS_NORM", "", {float32}, [](const Op& op, Arithmetic) { return rms_norm(op.inputs[0], op.real_param(0)); }},
      {"NORM", "", {float32}, [](const Op& op, Arithmetic) { return layer_norm(op.inputs[0], op.real_param(0)); }},
      {"L2_NORM", "", {float32}, [](const Op& op, Arithmetic) { return l2_norm(op.inputs[0], op.real_param(0)); }},
      {"GROUP_NORM",
       "",
       {float32},
       [](const Op& op, Arithmetic) {
         return group_norm(op.inputs[0], divide_up(op.inputs[0].shape[2], op.params[0]), op.real_param(1));
       }},
  };
}

}  // namespace opdiff
