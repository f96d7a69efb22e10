// Ops with no reference kernel.
#include "judge/against_cpu.h"

#include <ggml-cpp.h>
#include <gtest/gtest.h>

#include <cmath>

#include "engines/ggml/cpu_rerun.h"
#include "engines/ggml/node.h"
#include "reference/ggml/rules.h"

namespace opdiff {
namespace {

using enum Judgement::Outcome;

TEST(AgainstCpu, OnlyAgreementPassesAndOnlyAGrossDifferenceFails) {
  ggml_backend_load_all();
  const ggml_backend_ptr cpu(ggml_backend_init_by_name("CPU", nullptr));
  const ggml_context_ptr context(ggml_init({.mem_size = 1 << 16, .no_alloc = true}));
  const auto leaf = [&] { return ggml_new_tensor_1d(context.get(), GGML_TYPE_F32, 4); };
  const ggml_tensor* node = ggml_silu_back(context.get(), leaf(), leaf());
  std::array gradients{1.0F, 2.0F, 3.0F, 4.0F};
  std::array<float, 4> zeros{};
  std::array<float, 4> on_cpu{};
  ASSERT_TRUE(rerun_on_cpu(cpu.get(), *node, {gradients.data(), zeros.data()}, on_cpu.data()));
  EXPECT_EQ(on_cpu, (std::array{0.5F, 1.0F, 1.5F, 2.0F}));  // SiLU's slope at 0 is a half.

  Op op = op_of(*node);
  ASSERT_EQ(find_ggml_rule(op), nullptr);
  const auto judge_with_last = [&](float last) {
    const std::array on_device{0.5F, 1.0F, 1.5F, last};
    op.output = view_of(*node, on_device.data());
    return judge_against_cpu(op, view_of(*node, on_cpu.data()));
  };
  EXPECT_EQ(judge_with_last(2.001F).outcome, right);
  EXPECT_EQ(judge_with_last(2.001F).arithmetic, Arithmetic::like_cpu);
  EXPECT_EQ(judge_with_last(2.1F).outcome, not_judged);
  EXPECT_EQ(judge_with_last(0).outcome, wrong);
  EXPECT_EQ(judge_with_last(NAN).outcome, wrong);
}

}  // namespace
}  // namespace opdiff
