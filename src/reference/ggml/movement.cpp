#include "reference/ggml/rules.h"

namespace opdiff {

Rules ggml_movement_rules() { return {}; }

}  // namespace opdiff
