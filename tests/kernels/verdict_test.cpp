// Outputs that ggml's CPU backend never gives: other right answers, and narrow misses.
#include <gtest/gtest.h>

#include <cmath>

#include "judge/judge.h"
#include "reference/ggml/rules.h"

namespace opdiff::testing {
namespace {

using enum Judgement::Outcome;

template <typename T>
Tensor row_of(const std::vector<T>& values) {
  return Tensor::packed(std::is_integral_v<T> ? types::i32 : types::f32, {std::ssize(values), 1, 1, 1}, values.data());
}

Judgement::Outcome outcome(const Op& op) { return Judge().judge(op, *find_ggml_rule(op)).outcome; }

Judgement::Outcome ranking(const char* name, const std::vector<float>& x, const std::vector<int32_t>& claimed) {
  return outcome({.op = name, .inputs = {row_of(x)}, .output = row_of(claimed)});
}

TEST(Ranking, TiesFallEitherWay) {
  const std::vector<float> x{2, 5, 2, -INFINITY, 2};
  EXPECT_EQ(ranking("ARGSORT", x, {3, 0, 2, 4, 1}), right);
  EXPECT_EQ(ranking("ARGSORT", x, {3, 4, 0, 2, 1}), right);
  EXPECT_EQ(ranking("TOP_K", x, {1, 0, 2}), right);
  EXPECT_EQ(ranking("TOP_K", x, {4, 2, 1}), right);
  EXPECT_EQ(ranking("ARGMAX", {7, 1, 7}, {0}), right);
  EXPECT_EQ(ranking("ARGMAX", {7, 1, 7}, {2}), right);
}

TEST(Ranking, TiesExcuseNothingElse) {
  const std::vector<float> x{2, 5, 2, -INFINITY, 2};
  for (const int32_t index : {-1, 0, 1, 2, 3, 5}) EXPECT_EQ(ranking("ARGSORT", x, {3, 0, 2, index, 1}), wrong) << index;
  for (const int32_t index : {-1, 0, 2, 3, 4, 5}) EXPECT_EQ(ranking("TOP_K", x, {0, 2, index}), wrong) << index;
  EXPECT_EQ(ranking("TOP_K", x, {1, 4, 4}), wrong);
  EXPECT_EQ(ranking("ARGSORT", x, {3, 0, 2, 1, 4}), wrong);
  EXPECT_EQ(ranking("ARGMAX", {7, NAN, 1}, {0}), not_judged);
}

TEST(Rows, ScatterChecksEveryRowAndIndex) {
  const auto set_rows = [](const std::vector<int32_t>& indices, const std::vector<float>& after) {
    const auto column = [](const std::vector<float>& values) {
      return Tensor::packed(types::f32, {1, std::ssize(values), 1, 1}, values.data());
    };
    return outcome(
        {.op = "SET_ROWS", .inputs = {column({10, 20}), row_of(indices), column({1, 2, 3})}, .output = column(after)});
  };
  EXPECT_EQ(set_rows({2, 0}, {20, 2, 10}), right);
  EXPECT_EQ(set_rows({2, 0}, {20, 0, 10}), wrong);
  EXPECT_EQ(set_rows({1, 1}, {1, 10, 3}), right);
  EXPECT_EQ(set_rows({1, 1}, {1, 20, 3}), right);
  EXPECT_EQ(set_rows({1, 1}, {1, 2, 3}), wrong);
  EXPECT_EQ(set_rows({0, 3}, {10, 2, 3}), not_judged);
  EXPECT_EQ(set_rows({0, -1}, {10, 2, 3}), not_judged);
}

struct Formula {
  const char* op;
  const char* variant;
  float (*of)(float);
};

float shader_tanh(float x) { return 1 - 2 / (std::exp(2 * x) + 1); }
float tanh_gelu(float x) { return x / 2 * (1 + shader_tanh(0.7978845608F * x * (1 + 0.044715F * x * x))); }
float erf_gelu(float x) { return x / 2 * (1 + std::erf(x * 0.7071067812F)); }

Judgement::Outcome curve(const Formula& formula, float gain) {
  std::vector<float> x;
  std::vector<float> y;
  for (int i = -1200; i <= 800; ++i) {
    x.push_back(static_cast<float>(i * std::abs(i)) * 1.001e-4F);
    y.push_back(gain * formula.of(x.back()));
  }
  return outcome({.op = formula.op, .variant = formula.variant, .inputs = {row_of(x)}, .output = row_of(y)});
}

TEST(Curves, PassShaderFormulasButNotOnePartInAThousand) {
  const std::vector<Formula> formulas{
      {"SIN", "", [](float x) { return std::sin(x) + 4e-4F; }},
      {"UNARY", "TANH", shader_tanh},
      {"UNARY", "GELU", tanh_gelu},
      {"UNARY", "GELU_ERF", erf_gelu},
      {"UNARY", "GELU_QUICK", [](float x) { return x / (1 + std::exp(-1.702F * x)); }},
      {"UNARY", "SILU", [](float x) { return x * (1 / (1 + std::exp2(-1.442695041F * x))); }},
      {"UNARY", "ELU", [](float x) { return x < 0 ? std::exp(x) - 1 : x; }},
      {"UNARY", "HARDSWISH", [](float x) { return x * std::fmax(0.0F, std::fmin(1.0F, x * (1.0F / 6) + 0.5F)); }},
  };
  for (const Formula& formula : formulas) {
    EXPECT_EQ(curve(formula, 1), right) << formula.op << " " << formula.variant;
    EXPECT_EQ(curve(formula, 1.001F), wrong) << formula.op << " " << formula.variant;
  }
}

TEST(Curves, TellTheTwoGelusApart) {
  EXPECT_EQ(curve({"UNARY", "GELU", erf_gelu}, 1), wrong);
  EXPECT_EQ(curve({"UNARY", "GELU_ERF", tanh_gelu}, 1), wrong);
}

}  // namespace
}  // namespace opdiff::testing
