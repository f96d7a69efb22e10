#include "reference/onnx/rules.h"

namespace opdiff::onnx {

NodeRules recurrent_rules() { return {}; }

}  // namespace opdiff::onnx
