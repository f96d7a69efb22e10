#include <array>

#include "harness.h"

namespace opdiff::testing {
namespace {

Generator rope_in_mode(int mode) {
  return [=](Case& c) {
    const bool has_sections = (mode & GGML_ROPE_TYPE_MROPE) != 0;
    const Dims shape{4 * c.between(4, 32), c.between(1, 4), c.between(1, 6), c.between(1, 2)};
    const int rotated = mode == GGML_ROPE_TYPE_VISION ? shape[0] / 2
                        : c.coin()                    ? shape[0]
                                                      : 2 * c.between(4, shape[0] / 2);
    ggml_tensor* x = c.strided(c.one_of({GGML_TYPE_F32, GGML_TYPE_F16}), shape);
    const int64_t furthest = c.one_of({40, 4000});
    ggml_tensor* positions = c.packed(GGML_TYPE_I32, {shape[2] * (has_sections ? 4 : 1), 1, 1, 1},
                                      [&] { return static_cast<float>(c.between(-furthest / 4, furthest)); });
    ggml_tensor* divisors =
        c.coin() ? nullptr : c.packed(GGML_TYPE_F32, {shape[0] / 2, 1, 1, 1}, [&] { return c.uniform(1, 8); });
    const float base = c.one_of({100.0F, 1e4F, 1e6F});
    const float position_scale = c.one_of({1.0F, 0.25F, 0.03125F});
    const float yarn = c.one_of({0.0F, 1.0F, 0.7F});
    const float magnitude = c.one_of({1.0F, 1.3F});
    if (!has_sections) {
      const auto build = c.coin() ? ggml_rope_ext : ggml_rope_ext_inplace;
      return build(c.context, x, positions, divisors, rotated, mode, 4096, base, position_scale, yarn, magnitude, 32,
                   1);
    }
    const auto section = [&](int least) { return static_cast<int>(c.between(least, shape[0] / 4)); };
    std::array sections{section(1), section(1), section(1), section(0)};
    const auto build = c.coin() ? ggml_rope_multi : ggml_rope_multi_inplace;
    return build(c.context, x, positions, divisors, rotated, sections.data(), mode, 4096, base, position_scale, yarn,
                 magnitude, 32, 1);
  };
}

const Property adjacent("ROPE", rope_in_mode(GGML_ROPE_TYPE_NORMAL), "adjacent");
const Property neox("ROPE", rope_in_mode(GGML_ROPE_TYPE_NEOX), "neox");
const Property sections("ROPE", rope_in_mode(GGML_ROPE_TYPE_MROPE), "sections");
const Property interleaved("ROPE", rope_in_mode(GGML_ROPE_TYPE_IMROPE), "interleaved");
const Property vision("ROPE", rope_in_mode(GGML_ROPE_TYPE_VISION), "vision");

}  // namespace
}  // namespace opdiff::testing
