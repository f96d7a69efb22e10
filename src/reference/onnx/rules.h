// The ONNX front end: each file of this folder unpacks one family's attributes and calls its kernels.
#pragma once

#include "reference/onnx/rule.h"

namespace opdiff::onnx {

constexpr int newest_opset = 27;

// Without a rule of its own, an op gets the one that expands its function body in the standard.
const NodeRule& find_rule(const Node& node);

// One result for each of the node's outputs, or none if the arithmetic does not apply to its types.
// Throws only NoReference.
Results plan(const Args& args);

// The first output of another standard op, for rules that are made of others.
Result plan_as(std::string op, std::vector<Value> inputs, Arithmetic arithmetic, Attributes attributes = {});

// By name, with the domain where it is not the standard's.
std::map<std::string, const NodeRule*> rules_by_op();

NodeRules activation_rules();
NodeRules arithmetic_rules();
NodeRules attention_rules();
NodeRules cast_rules();
NodeRules convolution_rules();
NodeRules einsum_rules();
NodeRules generator_rules();
NodeRules indexing_rules();
NodeRules layout_rules();
NodeRules norm_rules();
NodeRules product_rules();
NodeRules quantised_rules();
NodeRules random_rules();
NodeRules ranking_rules();
NodeRules recurrent_rules();
NodeRules reduction_rules();
NodeRules resize_rules();
NodeRules sequence_rules();
NodeRules spectrum_rules();
NodeRules vision_rules();
const NodeRule& function_body_rule();

}  // namespace opdiff::onnx
