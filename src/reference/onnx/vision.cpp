#include "reference/onnx/rules.h"

namespace opdiff::onnx {

NodeRules vision_rules() { return {}; }

}  // namespace opdiff::onnx
