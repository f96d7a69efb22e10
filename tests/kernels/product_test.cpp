#include <cmath>

#include "harness.h"

namespace opdiff::testing {
namespace {

int64_t row_length(Case& c, ggml_type type) {
  const int64_t block = ggml_blck_size(type);
  return block * c.between(1, 768 / block);
}

// Like a trained model's: of any scale, sometimes all of one sign, sometimes with rare large outliers.
Case::Values activations(Case& c) {
  const float scale = std::pow(10.0F, c.uniform(-2, 1));
  const float mean = c.one_of({0.0F, 0.0F, 2.0F});
  const float outlier = c.one_of({1.0F, 100.0F});
  return [=, &c] { return scale * (mean + c.normal()) * (c.between(0, 99) == 0 ? outlier : 1); };
}

ggml_type common_or_any_type(Case& c) {
  return c.one_of({GGML_TYPE_F32, GGML_TYPE_F16, c.weight_type(), c.weight_type(), c.weight_type(), c.weight_type()});
}

ggml_tensor* random_product(Case& c, ggml_type type) {
  const int64_t length = row_length(c, type);
  const Dims shape{length, c.between(1, ggml_is_quantized(type) ? 8 : 40), c.between(1, 2), c.between(1, 2)};
  ggml_tensor* weights = c.strided(type, shape);
  if (ggml_is_transposed(weights)) weights = c.packed(type, shape);
  const Dims x_shape{length, c.one_of<int64_t>({1, c.between(2, 40)}), shape[2] * c.between(1, 3),
                     shape[3] * c.between(1, 2)};
  ggml_tensor* x = c.strided(type == GGML_TYPE_F16 && c.coin() ? type : GGML_TYPE_F32, x_shape, activations(c));
  ggml_tensor* product = ggml_mul_mat(c.context, weights, x);
  if (c.coin()) ggml_mul_mat_set_prec(product, GGML_PREC_F32);
  return product;
}

const Property mul_mat("MUL_MAT", [](Case& c) { return random_product(c, common_or_any_type(c)); });

const Property every_type(
    "MUL_MAT",
    [](Case& c) {
      static int next = 0;
      ggml_type type{};
      do {
        type = static_cast<ggml_type>(next++ % GGML_TYPE_COUNT);
      } while (ggml_get_type_traits(type)->to_float == nullptr);
      return random_product(c, type);
    },
    "every type");

const Property mul_mat_id("MUL_MAT_ID", [](Case& c) {
  const ggml_type type = common_or_any_type(c);
  const int64_t length = row_length(c, type);
  const int64_t experts = c.between(1, 6);
  const int64_t used = c.between(1, experts);
  const int64_t tokens = c.between(1, 20);
  std::vector<int64_t> ranking;
  for (int64_t token = 0; token < tokens; ++token) ranking.append_range(c.distinct(experts, experts));
  ggml_tensor* all = c.indices(GGML_TYPE_I32, {experts, tokens, 1, 1}, ranking);
  ggml_tensor* weights = c.packed(type, {length, c.between(1, ggml_is_quantized(type) ? 6 : 40), experts, 1});
  ggml_tensor* x = c.packed(GGML_TYPE_F32, {length, c.coin() ? 1 : used, tokens, 1}, activations(c));
  return ggml_mul_mat_id(c.context, weights, x, ggml_view_2d(c.context, all, used, tokens, all->nb[1], 0));
});

const Property out_prod("OUT_PROD", [](Case& c) {
  const Dims left = c.shape({40, 60, 2, 2});
  const Dims right{c.between(1, 20), left[1], left[2] * c.between(1, 2), left[3] * c.between(1, 2)};
  return ggml_out_prod(c.context, c.strided(GGML_TYPE_F32, left), c.scattered(GGML_TYPE_F32, right));
});

}  // namespace
}  // namespace opdiff::testing
