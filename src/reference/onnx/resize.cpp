#include "reference/onnx/rules.h"

namespace opdiff::onnx {

NodeRules resize_rules() { return {}; }

}  // namespace opdiff::onnx
