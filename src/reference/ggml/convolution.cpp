#include "reference/ggml/rules.h"

namespace opdiff {

Rules ggml_convolution_rules() { return {}; }

}  // namespace opdiff
