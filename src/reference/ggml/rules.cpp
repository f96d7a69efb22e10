#include "reference/ggml/rules.h"

#include <algorithm>

namespace opdiff {

const Rules& ggml_rules() {
  static const Rules all = [] {
    Rules rules;
    for (const auto family :
         {ggml_product_rules, ggml_attention_rules, ggml_rope_rules, ggml_norm_rules, ggml_elementwise_rules,
          ggml_reduction_rules, ggml_movement_rules, ggml_convolution_rules, ggml_recurrent_rules}) {
      std::ranges::move(family(), std::back_inserter(rules));
    }
    return rules;
  }();
  return all;
}

const Rule* find_ggml_rule(const Op& op) {
  const auto found = std::ranges::find_if(
      ggml_rules(), [&](const Rule& rule) { return rule.op == op.op && rule.variant == op.variant; });
  return found == ggml_rules().end() ? nullptr : &*found;
}

}  // namespace opdiff
