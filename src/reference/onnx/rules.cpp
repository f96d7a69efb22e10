#include "reference/onnx/rules.h"

#include <algorithm>
#include <ranges>

namespace opdiff::onnx {
namespace {

const NodeRules& all_rules() {
  static const NodeRules all = [] {
    NodeRules rules;
    for (const auto family : {activation_rules, arithmetic_rules, attention_rules, cast_rules,     convolution_rules,
                              einsum_rules,     generator_rules,  indexing_rules,  layout_rules,   norm_rules,
                              product_rules,    quantised_rules,  random_rules,    ranking_rules,  recurrent_rules,
                              reduction_rules,  resize_rules,     sequence_rules,  spectrum_rules, vision_rules}) {
      rules.append_range(family());
    }
    return rules;
  }();
  return all;
}

bool applies(const Args& args) {
  const Type* type = args.has(0) ? args.call.inputs[0].type : &types::f32;
  switch (args.arithmetic) {
    case Arithmetic::half_steps:
      return is_half(*type);
    case Arithmetic::float16_products:
      return type == &types::f32 || type == &types::f16;
    case Arithmetic::float16_sums:
      return type == &types::f16;
    case Arithmetic::bfloat16_result:
      return type == &types::bf16;
    default:
      return true;
  }
}

void require_known_version(const Node& node) {
  if (!node.domain.empty()) return;
  if (node.opset > newest_opset) throw NoReference("its opset is newer than " + std::to_string(newest_opset));
  // Most ops of older opsets are the same, but these attributes mark those that are not.
  const bool is_older = node.attributes.contains("broadcast") || node.attributes.contains("is_test") ||
                        (node.opset < 7 && (node.op == "PRelu" || node.op == "Tile" || node.op == "Upsample"));
  if (is_older) throw NoReference("its opset is older than 7");
}

}  // namespace

std::map<std::string, const NodeRule*> rules_by_op() {
  std::map<std::string, const NodeRule*> rules;
  for (const NodeRule& rule : all_rules()) {
    for (const auto word : rule.ops | std::views::split(' ')) {
      const std::string name(word.begin(), word.end());
      rules[name.starts_with("ms.") ? "com.microsoft" + name.substr(2) : name] = &rule;
    }
  }
  return rules;
}

const NodeRule& find_rule(const Node& node) {
  static const auto rules = rules_by_op();
  const auto found = rules.find(node.domain.empty() ? node.op : node.domain + "." + node.op);
  return found == rules.end() ? function_body_rule() : *found->second;
}

Results plan(const Args& args) {
  const Node& node = args.call.node;
  require_known_version(node);
  if (!applies(args)) return {};
  try {
    Results results = find_rule(node).plan(args);
    if (!results.empty()) results.resize(node.outputs.size(), Result::unknown("one of its outputs is not supported"));
    for (const Result& result : results) count_of(result.value.shape);
    return results;
  } catch (const std::length_error& error) {
    throw NoReference(error.what());
  } catch (const std::logic_error&) {
    throw NoReference("its shapes and attributes do not fit together in a known way");
  } catch (const std::bad_alloc&) {
    throw NoReference("its result does not fit in memory");
  }
}

Result plan_as(std::string op, std::vector<Value> inputs, Arithmetic arithmetic, Attributes attributes) {
  const Call call{{.op = std::move(op), .opset = newest_opset, .outputs = {"y"}, .attributes = std::move(attributes)},
                  std::move(inputs)};
  return find_rule(call.node).plan({call, arithmetic}).at(0);
}

}  // namespace opdiff::onnx
