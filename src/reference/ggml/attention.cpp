#include "reference/ggml/rules.h"

namespace opdiff {

Rules ggml_attention_rules() { return {}; }

}  // namespace opdiff
