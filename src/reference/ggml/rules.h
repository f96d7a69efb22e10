// The ggml front end: each file of this folder unpacks one family's parameters and calls its kernels.
#pragma once

#include "reference/rule.h"

namespace opdiff {

const Rules& ggml_rules();

// Null if the op has no reference kernel.
const Rule* find_ggml_rule(const Op& op);

Rules ggml_attention_rules();
Rules ggml_convolution_rules();
Rules ggml_elementwise_rules();
Rules ggml_movement_rules();
Rules ggml_norm_rules();
Rules ggml_product_rules();
Rules ggml_recurrent_rules();
Rules ggml_reduction_rules();
Rules ggml_rope_rules();

}  // namespace opdiff
