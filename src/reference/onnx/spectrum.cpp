#include "reference/onnx/rules.h"

namespace opdiff::onnx {

NodeRules spectrum_rules() { return {}; }

}  // namespace opdiff::onnx
