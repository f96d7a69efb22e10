#include "harness.h"

#include <ggml-backend.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <list>
#include <set>

#include "engines/ggml/node.h"
#include "judge/judge.h"
#include "reference/ggml/rules.h"

namespace opdiff::testing {
namespace {

using enum Judgement::Outcome;

std::set<std::string>& covered_ops() {
  static std::set<std::string> ops;
  return ops;
}

ggml_backend_t cpu_backend() {
  static ggml_backend_t backend = (ggml_backend_load_all(), ggml_backend_init_by_name("CPU", nullptr));
  return backend;
}

std::string explain(const Op& op, const Judgement& judgement) {
  const Element worst = judgement.excess ? judgement.excess->worst : judgement.misfits.worst;
  return (::testing::Message() << signature(op) << "\nparams " << ::testing::PrintToString(op.params) << "\nas "
                               << traits(judgement.arithmetic).name << ": " << judgement.reason
                               << judgement.misfits.count << " wrong; element " << worst.flat << " is " << worst.actual
                               << ", should be " << worst.expected << " +- " << worst.tolerance)
      .GetString();
}

// Changes the first element, or its whole block, by a quarter of the largest value.
void spoil(const Tensor& output, void* bytes) {
  const Type& type = *output.type;
  if (type.kind == Type::Kind::integer) {
    *static_cast<uint8_t*>(bytes) ^= 1;
    return;
  }
  double largest = 1e-3;
  for (const double value : output.values())
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  std::vector<float> block(type.block);
  output.read({}, block);
  for (float& value : block) value = (std::isfinite(value) ? value : 0) + (type.is_quantised() ? 4 : 0.25) * largest;
  if (type.is_quantised()) return type.quantise(block.data(), bytes, type.block);
  if (&type == &types::f16) return ggml_fp32_to_fp16_row(block.data(), static_cast<ggml_fp16_t*>(bytes), 1);
  if (&type == &types::bf16) return ggml_fp32_to_bf16_row(block.data(), static_cast<ggml_bf16_t*>(bytes), 1);
  *static_cast<float*>(bytes) = block[0];
}

void check_one_case(const std::string& name, const Generator& generator, uint64_t seed) {
  Case random(seed);
  ggml_tensor* node = generator(random);
  ggml_cgraph* graph = ggml_new_graph(random.context);
  ggml_build_forward_expand(graph, node);

  std::list<std::vector<std::byte>> copies;
  const auto snapshot = [&](const ggml_tensor& tensor) {
    const auto* bytes = static_cast<const std::byte*>(tensor.data);
    return view_of(tensor, copies.emplace_back(bytes, bytes + ggml_nbytes(&tensor)).data());
  };
  Op op = op_of(*node);
  ASSERT_EQ(full_op_name(op), name);
  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    if (const ggml_tensor* input = input_of(*node, i)) op.inputs[i] = snapshot(*input);
  }
  op.output_before = snapshot(*node);
  ASSERT_EQ(ggml_backend_graph_compute(cpu_backend(), graph), GGML_STATUS_SUCCESS);
  op.output = view_of(*node, node->data);

  const Rule* rule = find_ggml_rule(op);
  ASSERT_NE(rule, nullptr);
  const Judgement honest = Judge().judge(op, *rule);
  ASSERT_EQ(honest.outcome, right) << explain(op, honest);

  spoil(op.output, node->data);
  const Judgement spoilt = Judge().judge(op, *rule);
  ASSERT_EQ(spoilt.outcome, wrong) << "a spoilt first element passed: " << explain(op, spoilt);
}

class PropertyTest : public ::testing::Test {
 public:
  PropertyTest(std::string op, Generator generator) : op_(std::move(op)), generator_(std::move(generator)) {}

  void TestBody() override {
    const char* wanted = std::getenv("OPDIFF_TEST_CASES");
    const uint64_t cases = wanted != nullptr ? std::stoull(wanted) : 60;
    for (uint64_t seed = 0; seed < cases && !HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      check_one_case(op_, generator_, seed);
    }
  }

 private:
  std::string op_;
  Generator generator_;
};

}  // namespace

Property::Property(std::string_view op, Generator generator, std::string_view suffix) {
  covered_ops().emplace(op);
  std::string name = std::string(op) + (suffix.empty() ? "" : " ") + std::string(suffix);
  std::ranges::replace(name, ' ', '_');
  ::testing::RegisterTest("Kernels", name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [op = std::string(op), generator = std::move(generator)]() -> ::testing::Test* {
                            return new PropertyTest(op, generator);
                          });
}

TEST(Rules, EachHasAPropertyTest) {
  for (const Rule& rule : ggml_rules()) {
    const std::string name = rule.full_name();
    EXPECT_TRUE(covered_ops().contains(name)) << name;
  }
}

TEST(Rules, CoverEveryOpThatInferenceUses) {
  const auto needs_no_rule = [](ggml_op id) {
    const std::string_view name = ggml_op_name(id);
    const bool trains = name.ends_with("_BACK") || name.starts_with("OPT_STEP") || name.starts_with("CROSS_ENTROPY");
    return trains || name.contains("CUSTOM") ||
           computes_nothing({.ne = {1, 1, 1, 1}, .op = id, .flags = GGML_TENSOR_FLAG_COMPUTE});
  };
  const auto expect_rule = [](const char* op, const char* variant) {
    EXPECT_NE(find_ggml_rule({.op = op, .variant = variant}), nullptr) << op << " " << variant;
  };
  for (int i = 0; i < GGML_OP_COUNT; ++i) {
    const auto id = static_cast<ggml_op>(i);
    if (id != GGML_OP_UNARY && id != GGML_OP_GLU && !needs_no_rule(id)) expect_rule(ggml_op_name(id), "");
  }
  for (int i = 0; i < GGML_UNARY_OP_COUNT; ++i) expect_rule("UNARY", ggml_unary_op_name(static_cast<ggml_unary_op>(i)));
  for (int i = 0; i < GGML_GLU_OP_COUNT; ++i) expect_rule("GLU", ggml_glu_op_name(static_cast<ggml_glu_op>(i)));
}

}  // namespace opdiff::testing
