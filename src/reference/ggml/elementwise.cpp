#include "reference/ggml/rules.h"

namespace opdiff {

Rules ggml_elementwise_rules() { return {}; }

}  // namespace opdiff
