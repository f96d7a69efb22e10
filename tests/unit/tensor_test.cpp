#include "tensor/tensor.h"

#include <ggml.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <numeric>

#include "reference/dense.h"
#include "tensor/half.h"

namespace opdiff {
namespace {

void on_every_simd_target(const std::function<void()>& test) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target | HWY_STATIC_TARGET);
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Tensor, EveryHalfDecodesAndRoundsAsInGgml) {
  std::vector<uint16_t> all(65536);
  std::ranges::iota(all, 0);
  on_every_simd_target([&] {
    const std::vector<double> decoded = Tensor::packed(types::f16, {65536, 1, 1, 1}, all.data()).values();
    std::vector<float> midpoints;
    for (const uint16_t bits : all) {
      const float expected = ggml_fp16_to_fp32(bits);
      ASSERT_TRUE(decoded[bits] == expected || (std::isnan(expected) && std::isnan(decoded[bits]))) << bits;
      if (bits < 0x7BFF) midpoints.push_back((expected + ggml_fp16_to_fp32(bits + 1)) / 2);
    }
    std::vector<float> rounded = midpoints;
    round_to_half(types::f16, rounded);
    for (size_t i = 0; i < rounded.size(); ++i)
      ASSERT_EQ(rounded[i], ggml_fp16_to_fp32(ggml_fp32_to_fp16(midpoints[i])));
  });
}

TEST(Tensor, ATransposedRowReadsInOrder) {
  const std::array values{1.0F, 2.0F, 3.0F};
  const Tensor column = Tensor::packed(types::f32, {3, 1, 1, 1}, values.data()).permuted({1, 0, 2, 3});
  EXPECT_EQ(column.values(), (std::vector{1.0, 2.0, 3.0}));
}

TEST(Dense, ProductsOfIntegersAreExactAtEveryTileEdge) {
  on_every_simd_target([] {
    for (const int64_t length : {1, 9, 1031}) {
      std::vector<float> values(11 * length);
      for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 8191) - 4000;
      std::vector<double> products(11 * 7);
      dot_rows({values.data(), 11, length}, {values.data(), 7, length}, products.data());
      for (int64_t i = 0; i < std::ssize(products); ++i) {
        double expected = 0;
        for (int64_t k = 0; k < length; ++k)
          expected += double{values[i % 11 * length + k]} * values[i / 11 * length + k];
        ASSERT_EQ(products[i], expected);
      }
    }
  });
}

}  // namespace
}  // namespace opdiff
