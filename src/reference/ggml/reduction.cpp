#include "reference/ggml/rules.h"

namespace opdiff {

Rules ggml_reduction_rules() { return {}; }

}  // namespace opdiff
