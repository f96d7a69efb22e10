#include "reference/onnx/interpreter.h"

namespace opdiff::onnx {

std::vector<Value> compute(const Call&) { throw NoReference("it has no reference kernel"); }

NodeRunner perturbed(uint64_t) { return compute; }

}  // namespace opdiff::onnx
