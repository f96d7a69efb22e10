// Imitations of kernels that no backend here has, at real models' sizes: honest ones must pass and bugs must not.
#include <ggml.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <utility>

#include "judge/judge.h"
#include "reference/ggml/rules.h"

namespace opdiff {
namespace {

using enum Arithmetic;
using enum Judgement::Outcome;
using Line = std::span<const float>;
using Kernel = std::function<float(Line weights, Line activations)>;

float half(float x) { return ggml_fp16_to_fp32(ggml_fp32_to_fp16(x)); }
float bfloat(float x) { return ggml_bf16_to_fp32(ggml_fp32_to_bf16(x)); }
float tf32(float x) { return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x1000) & ~0x1FFFU); }
float cut_to_tf32(float x) { return std::bit_cast<float>(std::bit_cast<uint32_t>(x) & ~0x1FFFU); }
float same(float x) { return x; }

Kernel sequential(float (*round_operand)(float), float (*round_sum)(float)) {
  return [=](Line w, Line x) {
    float sum = 0;
    for (size_t k = 0; k < w.size(); ++k) sum = round_sum(sum + round_operand(w[k]) * round_operand(x[k]));
    return sum;
  };
}

// CUDA's way with q4_1: the codes meet 8-bit activations, and the block's minimum meets their unrounded sum.
float with_exact_block_sums(Line w, Line x) {
  float sum = 0;
  for (size_t first = 0; first < w.size(); first += 32) {
    const Line block = x.subspan(first, 32);
    const float step = std::abs(std::ranges::max(block, {}, [](float v) { return std::abs(v); })) / 127;
    const float minimum = std::ranges::min(w.subspan(first, 32));
    for (size_t k = 0; k < 32; ++k) sum += (w[first + k] - minimum) * std::round(block[k] / step) * half(step);
    sum += minimum * half(std::ranges::fold_left(block, 0.0F, std::plus()));
  }
  return sum;
}

class Product {
 public:
  static constexpr int64_t width = 256;
  static constexpr int64_t tokens = 24;

  Product(std::string_view type_name, int64_t length, const Kernel& kernel, float mean = 0)
      : result(width * tokens), activations_(length * tokens) {
    std::mt19937 random(length);
    std::normal_distribution<float> normal;
    std::vector<float> weights(length * width);
    for (float& weight : weights) weight = 0.05F * (normal(random) + mean);
    for (int64_t i = 0; i < std::ssize(activations_); ++i) {
      activations_[i] = (normal(random) + mean) * (i % length % 301 == 7 ? 30 : 1);  // A few outlier channels.
    }
    int id = 0;
    while (type_name != ggml_type_name(static_cast<ggml_type>(id))) ++id;
    stored_.resize(weights.size());
    ggml_quantize_chunk(static_cast<ggml_type>(id), weights.data(), stored_.data(), 0, width, length, nullptr);

    op.inputs = {Tensor::packed(*find_type(type_name), {length, width, 1, 1}, stored_.data()),
                 Tensor::packed(types::f32, {length, tokens, 1, 1}, activations_.data())};
    op.output = Tensor::packed(types::f32, {width, tokens, 1, 1}, result.data());
    std::vector<float> row(length);
    for (int64_t m = 0; m < width; ++m) {
      op.inputs[0].read({0, m, 0, 0}, row);
      for (int64_t n = 0; n < tokens; ++n)
        result[n * width + m] = kernel(row, Line(activations_).subspan(n * length, length));
    }
  }

  Judgement judge() const { return Judge().judge(op, *find_ggml_rule(op)); }

  void expect_right_as(Arithmetic arithmetic) const {
    const Judgement judgement = judge();
    EXPECT_EQ(judgement.outcome, right) << signature(op);
    EXPECT_EQ(traits(judgement.arithmetic).name, traits(arithmetic).name) << signature(op);
  }

  Op op{.op = "MUL_MAT"};
  std::vector<float> result;

 private:
  std::vector<float> stored_;
  std::vector<float> activations_;
};

TEST(ProductVerdict, HonestKernelsPassAsWhatTheyAre) {
  for (const int64_t length : {256, 4096}) {
    Product("f32", length, sequential(same, same)).expect_right_as(float32);
    Product("f32", length, sequential(same, same), 3).expect_right_as(float32);
    Product("q4_K", length, sequential(half, same)).expect_right_as(float16_operands);
    Product("bf16", length, sequential(bfloat, same)).expect_right_as(bfloat16_operands);
    Product("f16", length, sequential(half, half)).expect_right_as(float16_sums);
    Product("q4_1", length, with_exact_block_sums).expect_right_as(q8_exact_sums);
    Product("bf16", length, [](Line w, Line x) {
      return bfloat(sequential(bfloat, same)(w, x));
    }).expect_right_as(bfloat16_result);
    Product("f32", length, sequential(cut_to_tf32, same), 3).expect_right_as(float16_products);
    EXPECT_EQ(Product("f32", length, sequential(tf32, same)).judge().outcome, right);
  }
}

TEST(ProductVerdict, AskingForFloat32ForbidsFloat16Sums) {
  Product product("f16", 1024, sequential(half, half));
  product.op.params[0] = GGML_PREC_F32;
  EXPECT_EQ(product.judge().outcome, wrong);
}

TEST(ProductVerdict, AGainHiddenInFloat16NoiseIsFound) {
  Product product("f16", 1024, sequential(half, half));
  for (float& value : product.result) value *= 1.003F;
  const Judgement judgement = product.judge();
  ASSERT_EQ(judgement.outcome, wrong);
  ASSERT_TRUE(judgement.excess);
  EXPECT_NEAR(judgement.excess->size, 1.003, 5e-4);
}

TEST(ProductVerdict, CoarseArithmeticDoesNotExcuseAPreciseKernel) {
  Product product("q4_K", 4096, sequential(same, same));
  product.result[1000] += 0.02F;  // A tenth of what float16 sums could explain.
  const Judgement judgement = product.judge();
  EXPECT_EQ(judgement.outcome, wrong);
  EXPECT_EQ(judgement.misfits.count, 1);
  EXPECT_EQ(judgement.misfits.worst.flat, 1000);
}

TEST(ProductVerdict, ChecksumsMissNoElementThatIsTwoTolerancesOff) {
  Product product("q8_0", 1024, sequential(same, same));
  Judge judge;
  const Rule& rule = *find_ggml_rule(product.op);
  ASSERT_EQ(judge.judge(product.op, rule).outcome, right);  // From now on it screens first.
  std::mt19937 random(1);
  for (int trial = 0; trial < 40; ++trial) {
    float& element = product.result[random() % product.result.size()];
    const float honest = std::exchange(element, 1e6F);
    const Element worst = judge.judge(product.op, rule).misfits.worst;
    element = static_cast<float>(worst.expected + (trial % 2 == 0 ? 2 : -2) * worst.tolerance);
    EXPECT_EQ(judge.judge(product.op, rule).outcome, wrong);
    element = honest;
  }
}

TEST(ProductVerdict, ZerosNeverPass) {
  EXPECT_EQ(Product("q4_K", 14336, [](Line, Line) { return 0.0F; }).judge().outcome, wrong);
}

}  // namespace
}  // namespace opdiff
