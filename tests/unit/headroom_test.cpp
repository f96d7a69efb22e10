#include "judge/headroom.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <random>

#include "report/headroom_lines.h"

namespace opdiff {
namespace {

using enum Hazard::Kind;

class HeadroomTest : public testing::Test {
 protected:
  Tensor tensor(const Dims& shape, const std::function<float(Dims)>& value) {
    std::vector<float>& values = memory_.emplace_back(element_count(shape));
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = value(position(shape, i));
    return Tensor::packed(types::f32, shape, values.data());
  }

  Tensor filled(const Dims& shape, float value) {
    return tensor(shape, [=](Dims) { return value; });
  }

  static Op product(const Tensor& weights, const Tensor& activations) {
    return {.op = "MUL_MAT",
            .inputs = {weights, activations},
            .output = Tensor::packed(types::f32, {weights.shape[1], activations.shape[1], 1, 1}, nullptr)};
  }

  static Op conversion(const Tensor& from, std::string name = "") {
    return {.op = "CPY",
            .name = std::move(name),
            .inputs = {from},
            .output = Tensor::packed(types::f16, from.shape, nullptr)};
  }

  // One query of ones, over 256 keys of which the first `open` are not masked.
  Op attention(const std::function<float(Dims)>& key, const std::function<float(Dims)>& value, int64_t open) {
    return {.op = "FLASH_ATTN_EXT",
            .params = {std::bit_cast<int32_t>(1.0F), 0, 0, 10},
            .inputs = {filled({8, 1, 2, 1}, 1), tensor({8, 256, 1, 1}, key), tensor({8, 256, 1, 1}, value),
                       tensor({256, 1, 1, 1}, [=](Dims at) { return at[0] < open ? 0 : -INFINITY; })},
            .output = filled({8, 2, 1, 1}, 0)};
  }

  using Found = std::vector<std::pair<Hazard::Kind, double>>;

  static Found found_in(const Op& op) {
    Headroom headroom;
    headroom.watch(op);
    Found found;
    for (const Hazard& hazard : headroom.hazards()) found.emplace_back(hazard.kind, hazard.value);
    return found;
  }

 private:
  std::deque<std::vector<float>> memory_;
};

TEST_F(HeadroomTest, OnlyTheOrderOfTermsDecides) {
  const Tensor activations = filled({200, 1, 1, 1}, 1000);
  Op rising = product(tensor({200, 5, 1, 1}, [](Dims at) { return at[0] < 100 ? 1 : -1; }), activations);
  EXPECT_EQ(found_in(rising), (Found{{sum, 100000}}));
  EXPECT_EQ(found_in(product(tensor({200, 5, 1, 1}, [](Dims at) { return at[0] % 2 == 0 ? 1 : -1; }), activations)),
            Found{});
  rising.params[0] = 10;  // GGML_PREC_F32
  EXPECT_EQ(found_in(rising), Found{});
}

TEST_F(HeadroomTest, RunningSumsMatchPlainLoopsOnEverySimdTarget) {
  std::mt19937 random(1);
  const auto normal = [&](float size) {
    return [&, size](Dims) { return std::normal_distribution<float>(0, size)(random); };
  };
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    for (const auto& [length, rows, tokens] : {std::tuple{37, 1, 1}, {64, 67, 16}, {301, 130, 7}}) {
      const Tensor weights = tensor({length, rows, 1, 1}, normal(100));
      const Tensor activations = tensor({length, tokens, 1, 1}, normal(500));
      double largest = 0;
      for (int64_t i = 0; i < rows * tokens; ++i) {
        double total = 0;
        for (int64_t k = 0; k < length; ++k) {
          total += weights.at({k, i % rows, 0, 0}) * activations.at({k, i / rows, 0, 0});
          largest = std::max(largest, std::abs(total));
        }
      }
      const Found found = found_in(product(weights, activations));
      ASSERT_EQ(found.size(), 1U) << hwy::TargetName(target);
      EXPECT_NEAR(found[0].second, largest, 1e-5 * largest) << hwy::TargetName(target);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_F(HeadroomTest, TheResultPointsToAnOutlierThatSamplingMisses) {
  Op op = product(tensor({4, 100, 1, 1}, [](Dims at) { return at[1] == 3 ? 1000 : 1; }),
                  tensor({4, 50, 1, 1}, [](Dims at) { return at[1] == 7 ? 20 : 5; }));
  op.output = tensor({100, 50, 1, 1}, [](Dims at) { return (at[0] == 3 ? 4000 : 4) * (at[1] == 7 ? 20 : 5); });
  EXPECT_EQ(found_in(op), (Found{{sum, 80000}}));
}

TEST_F(HeadroomTest, OnlyChosenExpertsCount) {
  int32_t choice = 0;
  Op op = product(tensor({4, 4, 2, 1}, [](Dims at) { return at[2] == 1 ? 100 : 1; }), filled({4, 1, 1, 1}, 100));
  op.op = "MUL_MAT_ID";
  op.inputs[2] = Tensor::packed(types::i32, {1, 1, 1, 1}, &choice);
  for (choice = -1; choice <= 2; ++choice) EXPECT_EQ(found_in(op), (choice == 1 ? Found{{sum, 40000}} : Found{}));
}

TEST_F(HeadroomTest, InputsCountOnEitherSideAndInAnyPrecision) {
  const Tensor large = tensor({4, 20, 1, 1}, [](Dims at) { return at[1] == 0 ? 70000 : 1; });
  for (Op op : {product(large, filled({4, 1, 1, 1}, 1)), product(filled({4, 1, 1, 1}, 1), large)}) {
    op.params[0] = 10;
    EXPECT_EQ(found_in(op), (Found{{input, 70000}}));
  }
}

TEST_F(HeadroomTest, UnderflowCountsOnlyIfItChangesTheResult) {
  const Tensor weights = filled({64, 4, 1, 1}, 1);
  EXPECT_EQ(found_in(product(weights, filled({64, 3, 1, 1}, 1e-5F))), (Found{{underflow, 1}}));
  EXPECT_EQ(found_in(product(filled({64, 4, 1, 1}, 1e-4F), filled({64, 3, 1, 1}, 1e-3F))), (Found{{underflow, 1}}));
  EXPECT_EQ(found_in(product(weights, tensor({64, 3, 1, 1}, [](Dims at) { return at[0] == 0 ? 1 : 1e-5; }))), Found{});
  EXPECT_EQ(found_in(product(weights, tensor({64, 3, 1, 1}, [](Dims at) { return at[1] == 0 ? 1e-5 : 1; }))), Found{});
  EXPECT_EQ(found_in(product(weights, filled({64, 3, 1, 1}, 0))), Found{});
}

TEST_F(HeadroomTest, ConversionsIgnoreMasks) {
  for (const float masked : {-INFINITY, -3e38F, NAN}) {
    EXPECT_EQ(found_in(conversion(tensor({19, 2, 1, 1}, [=](Dims at) { return at[0] > 3 ? masked : 0; }))), Found{});
  }
  EXPECT_EQ(found_in(conversion(filled({19, 2, 1, 1}, 1e-6F))), (Found{{underflow, 1}}));
  Op op = conversion(filled({19, 2, 1, 1}, -70000));
  EXPECT_EQ(found_in(op), (Found{{input, 70000}}));
  op.output.type = &types::bf16;
  EXPECT_EQ(found_in(op), Found{});
}

TEST_F(HeadroomTest, AttentionSumsValuesBeforeItDivides) {
  const auto level = [](Dims) { return 0.0F; };
  const auto peaked = [](Dims at) { return at[1] == 0 ? 5.0F : 0.0F; };
  const auto value = [](Dims at) { return at[1] < 200 ? 400.0F : 1e6F; };
  EXPECT_EQ(found_in(attention(level, value, 200)), (Found{{sum, 80000}}));
  EXPECT_EQ(found_in(attention(peaked, value, 200)), Found{});
  EXPECT_EQ(found_in(attention(level, value, 10)), Found{});
  EXPECT_EQ(found_in(attention(level, value, 0)), Found{});
}

TEST_F(HeadroomTest, ScoresCountUnlessTheyAreFloat32) {
  Op op = attention([](Dims) { return 5000.0F; }, [](Dims) { return 1.0F; }, 10);
  EXPECT_EQ(found_in(op), Found{});
  op.params[3] = 0;
  EXPECT_EQ(found_in(op), (Found{{sum, 40000}}));
}

TEST_F(HeadroomTest, MalformedOpsArePassedOver) {
  for (const char* name : {"MUL_MAT", "MUL_MAT_ID", "FLASH_ATTN_EXT", "CPY", "IM2COL"}) {
    const Tensor odd = filled({3, 2, 5, 1}, 1);
    const Tensor even = filled({4, 2, 2, 1}, 1);
    const Tensor empty = filled({4, 0, 0, 1}, 1);
    EXPECT_EQ(found_in({.op = name}), Found{});
    EXPECT_EQ(found_in({.op = name, .inputs = {odd, even, odd, even}}), Found{});
    EXPECT_EQ(found_in({.op = name, .inputs = {even, empty, empty, empty}}), Found{});
  }
}

TEST_F(HeadroomTest, LayersFoldAndTheWorstComeFirst) {
  Headroom headroom;
  headroom.watch(conversion(filled({4, 1, 1, 1}, 20000), "k-0"));
  headroom.watch(conversion(filled({4, 1, 1, 1}, 1e-6F), "q-0"));
  for (const int layer : {3, 20, 5})
    headroom.watch(conversion(filled({4, 1, 1, 1}, 1e4F * layer), std::format("v-{}", layer)));
  Lines lines;
  add_headroom(lines, headroom);
  EXPECT_TRUE(
      lines.text().ends_with("    CPY inputs reach 2e+05, 3.05 times the limit   (v-20, step 0, the worst of 3)\n"
                             "    CPY is off by 100% if subnormals flush to 0   (q-0, step 0)\n"
                             "    CPY inputs reach 20000, 31% of the limit   (k-0, step 0)\n"))
      << lines.text();
}

TEST_F(HeadroomTest, TheListIsBounded) {
  Headroom headroom;
  for (int i = 1; i <= 300; ++i) headroom.watch(conversion(filled({1, 1, 1, 1}, 20000.0F + i), std::string(i, 'x')));
  EXPECT_EQ(headroom.hazards().size(), Headroom::most_hazards);
  EXPECT_EQ(headroom.hazards().front().value, 20300);
  Lines lines;
  add_headroom(lines, headroom);
  EXPECT_EQ(std::ranges::count(lines.text(), '\n'), 6);
}

}  // namespace
}  // namespace opdiff
