#include "reference/onnx/rules.h"

namespace opdiff::onnx {

NodeRules einsum_rules() { return {}; }

}  // namespace opdiff::onnx
