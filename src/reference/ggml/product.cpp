#include "reference/ggml/rules.h"

namespace opdiff {

Rules ggml_product_rules() { return {}; }

}  // namespace opdiff
