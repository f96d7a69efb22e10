// The ONNX judge on imitated kernels, honest and faulty.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "judge/onnx/node_judge.h"
#include "reference/onnx/interpreter.h"

namespace opdiff::onnx {
namespace {

using enum Judgement::Outcome;

Value normal(const Shape& shape, double mean = 0, double deviation = 1) {
  static std::mt19937 random(1);
  std::vector<double> values(count_of(shape));
  for (double& value : values) value = std::normal_distribution(mean, deviation)(random);
  return Value::of(types::f32, shape, values);
}

Value reals(const std::vector<double>& values) { return Value::of(types::f32, {std::ssize(values)}, values); }
Value longs(const Shape& values) { return Value::of_integers(types::i64, {std::ssize(values)}, values); }

Call call_of(std::string op, std::vector<Value> inputs, Attributes attributes = {}) {
  Call call{{.op = std::move(op), .opset = 21, .outputs = {"y"}, .attributes = std::move(attributes)},
            std::move(inputs)};
  call.outputs = compute(call);
  return call;
}

NodeJudgement judged(Call call, const Value& output, std::string_view backend = "ort:cpu") {
  call.outputs = {output};
  return NodeJudge().judge(call, backend);
}

template <typename Change>
Value changed(const Value& value, Change change) {
  std::vector<double> values = value.values();
  change(values);
  return Value::of(*value.type, value.shape, values);
}

TEST(OnnxJudge, TheScreenOfAConvolutionMissesNoWrongElement) {
  const Call call =
      call_of("Conv", {normal({2, 16, 12, 11}), normal({600, 8, 3, 3}), normal({600})}, {{"group", int64_t{2}}});
  ASSERT_EQ(judged(call, call.outputs[0]).outcome, right);
  for (int64_t at = 0; at < call.outputs[0].size(); at += 4999) {
    const NodeJudgement judgement = judged(call, changed(call.outputs[0], [&](auto& y) { y[at] += 1e-3; }));
    EXPECT_EQ(judgement.misfits.count, 1);
    EXPECT_EQ(judgement.misfits.worst.flat, at);
  }
}

TEST(OnnxJudge, OnlyAGpuMayRoundFloat32OperandsToTf32) {
  const Call call = call_of("MatMul", {normal({20, 200}), normal({200, 50})});
  const auto coarse = [](const Value& x) {
    return Value::of(types::f32, x.shape, Value::of(types::f16, x.shape, x.values()).values());
  };
  const Value output = call_of("MatMul", {coarse(call.inputs[0]), coarse(call.inputs[1])}).outputs[0];
  EXPECT_EQ(judged(call, output).outcome, wrong);
  EXPECT_EQ(judged(call, output, "ort:cuda").outcome, right);
  EXPECT_EQ(judged(call, output, "ort:cuda").arithmetic, Arithmetic::float16_products);
}

TEST(OnnxJudge, IntegersAreExactInAllTheirBits) {
  const NodeJudgement judgement = judged(call_of("Pow", {longs({3}), longs({37})}), longs({450283905890997376}));
  EXPECT_EQ(judgement.outcome, wrong);
  EXPECT_EQ(judgement.worst_expected, "450283905890997363");
}

TEST(OnnxJudge, AWrongShapeOrTypeIsToldAsThat) {
  const Call call = call_of("Relu", {reals({1, 2})});
  EXPECT_TRUE(judged(call, call.outputs[0].reshaped({1, 2})).is_wrong_shape);
  EXPECT_TRUE(judged(call, longs({1, 2})).is_wrong_shape);
}

TEST(OnnxJudge, APointwiseOpMustKeepAnInfinityButMayDropANaN) {
  const Call call = call_of("PRelu", {reals({INFINITY, -INFINITY, NAN, -2}), reals({0.25})});
  EXPECT_EQ(judged(call, reals({INFINITY, -INFINITY, NAN, -0.5})).outcome, right);
  EXPECT_EQ(judged(call, reals({NAN, -INFINITY, NAN, -0.5})).outcome, wrong);
  EXPECT_EQ(judged(call, reals({INFINITY, -INFINITY, NAN, -0.6})).outcome, wrong);
  EXPECT_EQ(judged(call, reals({INFINITY, -INFINITY, 0, -0.5})).outcome, not_judged);
}

TEST(OnnxJudge, ARunningSumIsRightUntilItHasLostAccuracy) {
  for (const auto& [count, outcome] : {std::pair{30'000, right}, {3'000'000, wrong}}) {
    float sum = 0;
    for (int i = 0; i < count; ++i) sum += 0.3F;
    const NodeJudgement judgement = judged(call_of("ReduceSum", {reals(std::vector(count, 0.3))}), reals({sum}));
    EXPECT_EQ(judgement.outcome, outcome);
    EXPECT_EQ(judgement.is_lost_accuracy, outcome == wrong);
  }
  EXPECT_FALSE(judged(call_of("ReduceSum", {reals({1, 2})}), reals({4})).is_lost_accuracy);
}

TEST(OnnxJudge, RandomDrawsMustFitTheirDistribution) {
  const Call call = call_of("RandomNormalLike", {normal({5000})}, {{"mean", 2.0}});
  EXPECT_EQ(judged(call, normal({5000}, 2)).outcome, right);
  EXPECT_EQ(judged(call, normal({5000}, 2.3)).outcome, wrong);
  EXPECT_EQ(judged(call, normal({5000}, 2, 1.3)).outcome, wrong);
  EXPECT_EQ(judged(call, changed(normal({5000}, 2), [](auto& y) { y[7] = NAN; })).outcome, wrong);
  EXPECT_EQ(judged(call_of("RandomUniformLike", {normal({10})}), reals(std::vector(10, 0.0))).outcome, wrong);

  const Call coin = call_of("Bernoulli", {reals(std::vector(2000, 0.2))});
  EXPECT_EQ(judged(coin, coin.outputs[0]).outcome, right);
  EXPECT_EQ(judged(coin, call_of("Bernoulli", {reals(std::vector(2000, 0.8))}).outputs[0]).outcome, wrong);
}

TEST(OnnxJudge, ACodeMayDifferOnlyAtATie) {
  const Call call = call_of("QuantizeLinear", {reals({0.25, 0.32}), reals({0.1})});
  const auto codes = [](const Shape& numbers) { return Value::of_integers(types::u8, {2}, numbers); };
  EXPECT_EQ(judged(call, codes({2, 3})).outcome, right);
  EXPECT_EQ(judged(call, codes({3, 3})).outcome, right);
  EXPECT_EQ(judged(call, codes({2, 4})).outcome, wrong);
}

TEST(OnnxJudge, AnOpWithNoRuleIsNotJudged) {
  const Call call{{.op = "Mystery", .domain = "example", .opset = 1, .outputs = {"y"}}, {reals({1})}};
  EXPECT_EQ(judged(call, reals({1})).outcome, not_judged);
  EXPECT_THROW(compute(call), NoReference);
}

}  // namespace
}  // namespace opdiff::onnx
