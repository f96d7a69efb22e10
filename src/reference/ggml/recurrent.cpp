#include "reference/ggml/rules.h"

namespace opdiff {

Rules ggml_recurrent_rules() { return {}; }

}  // namespace opdiff
