#include <cmath>

#include "harness.h"

namespace opdiff::testing {
namespace {

// Scales from far below epsilon to far above it, sometimes around a mean that is larger than the spread.
ggml_tensor* norm_input(Case& c, const Dims& shape) {
  const float scale = std::pow(10.0F, c.uniform(-4, 3));
  const float mean = c.coin() ? 0 : c.uniform(-4, 4);
  return c.strided(GGML_TYPE_F32, shape, [&] { return scale * (mean + c.normal()); });
}

float epsilon(Case& c) { return c.one_of({1e-12F, 1e-6F, 1e-5F, 1e-1F}); }

Generator row_norm(decltype(ggml_norm)* fresh, decltype(ggml_norm)* in_place) {
  return [=](Case& c) {
    ggml_tensor* x = norm_input(c, {c.between(8, 700), c.between(1, 5), c.between(1, 3), c.between(1, 2)});
    return (c.coin() ? fresh : in_place)(c.context, x, epsilon(c));
  };
}

const Property rms_norm("RMS_NORM", row_norm(ggml_rms_norm, ggml_rms_norm_inplace));
const Property norm("NORM", row_norm(ggml_norm, ggml_norm_inplace));
const Property l2_norm("L2_NORM", row_norm(ggml_l2_norm, ggml_l2_norm_inplace));

const Property group_norm("GROUP_NORM", [](Case& c) {
  const Dims shape{c.between(8, 20), c.between(1, 9), c.between(1, 12), c.between(1, 2)};
  return ggml_group_norm(c.context, norm_input(c, shape), c.between(1, shape[2]), epsilon(c));
});

}  // namespace
}  // namespace opdiff::testing
