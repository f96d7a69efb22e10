#include "diagnose/symptoms.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "base/text.h"
#include "reference/ggml/rules.h"
#include "report/terminal.h"

namespace opdiff {
namespace {

// The finding for a copy of a 40 x 10 matrix that `spoil` changes.
Finding diagnose(const std::function<float(int64_t column, int64_t row, float value)>& spoil) {
  const Dims shape{40, 10, 1, 1};
  std::vector<float> input(400);
  std::ranges::iota(input, 1);
  std::vector<float> output(400);
  for (int64_t i = 0; i < 400; ++i) output[i] = spoil(i % 40, i / 40, input[i]);
  const Op op{.op = "CONT",
              .name = "a\033]0;title\a\nPASS",
              .inputs = {Tensor::packed(types::f32, shape, input.data())},
              .output = Tensor::packed(types::f32, shape, output.data())};
  return describe_fault(op, Judge().judge(op, *find_ggml_rule(op)));
}

TEST(Symptoms, Where) {
  const auto where = [](auto is_wrong) {
    return diagnose([&](int64_t column, int64_t row, float value) { return is_wrong(column, row) ? 0 : value; }).where;
  };
  EXPECT_EQ(where([](auto c, auto) { return c >= 32; }),
            "only in columns 32..39 (the last partial tile): 80 of 400 elements");
  EXPECT_EQ(where([](auto c, auto) { return c % 8 == 3; }),
            "only in columns 3, 11, ... 35 (a stride of 8): 50 of 400 elements");
  EXPECT_EQ(where([](auto, auto r) { return r == 4; }), "only in row 4: 40 of 400 elements");
  EXPECT_EQ(where([](auto c, auto r) { return c == 5 && r == 4; }), "in a single element");
  EXPECT_EQ(where([](auto, auto) { return true; }), "everywhere: 400 of 400 elements");
}

TEST(Symptoms, Look) {
  EXPECT_EQ(diagnose([](auto, auto, float v) { return 2 * v; }).look,
            "every wrong value is off by a constant gain of 2");
  EXPECT_EQ(diagnose([](auto, auto, float v) { return v - 0.5F; }).look, "every wrong value is off by a constant -0.5");
  EXPECT_EQ(diagnose([](auto, auto, float) { return NAN; }).kind, FaultKind::non_finite);
}

TEST(Symptoms, NamesStayText) {
  Results results;
  results.add(diagnose([](auto, auto, float) { return 0.0F; }));
  const std::string text = to_terminal_text(results, false);
  EXPECT_FALSE(text.contains('\033') || text.contains('\a') || text.contains("\nPASS")) << text;
  EXPECT_EQ(printable("naïve \"x\" \xff"), "naïve \"x\" \\x{ff}");
}

}  // namespace
}  // namespace opdiff
