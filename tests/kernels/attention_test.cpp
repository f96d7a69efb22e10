#include <cmath>

#include "harness.h"

namespace opdiff::testing {
namespace {

// Every query sees a window of keys, and sometimes a position bias on them.
ggml_tensor* window_mask(Case& c, ggml_type type, const Dims& shape, bool biased) {
  const int64_t first = c.between(0, shape[0] - 1);
  int64_t last = first;
  return c.packed(type, shape, [&, index = int64_t{0}]() mutable {
    const int64_t key = index++ % shape[0];
    if (key == 0) last = c.between(first, shape[0] - 1);
    return key < first || key > last ? -INFINITY : biased ? static_cast<float>(key - last) : 0;
  });
}

ggml_tensor* sinks(Case& c, int64_t heads) { return c.coin() ? c.packed(GGML_TYPE_F32, {heads, 1, 1, 1}) : nullptr; }

const Property soft_max("SOFT_MAX", [](Case& c) {
  const Dims shape = c.shape({300, 6, 12, 2});
  const float spread = c.one_of({0.1F, 3.0F, 60.0F});
  ggml_tensor* x = c.packed(GGML_TYPE_F32, shape, [&] { return spread * c.normal(); });
  const float max_bias = c.one_of({0.0F, 8.0F});
  const Dims mask_shape{shape[0], shape[1] + c.between(0, 2), c.coin() ? 1 : shape[2], c.coin() ? 1 : shape[3]};
  ggml_tensor* mask = max_bias > 0 || c.coin()
                          ? window_mask(c, c.one_of({GGML_TYPE_F16, GGML_TYPE_F32}), mask_shape, max_bias > 0)
                          : nullptr;
  const auto build = c.coin() ? ggml_soft_max_ext : ggml_soft_max_ext_inplace;
  ggml_tensor* result = build(c.context, x, mask, c.uniform(0.05F, 1), max_bias);
  ggml_soft_max_add_sinks(result, sinks(c, shape[2]));
  return result;
});

const Property flash_attention("FLASH_ATTN_EXT", [](Case& c) {
  const auto cache_type = [&] {
    return c.one_of({GGML_TYPE_F16, GGML_TYPE_F16, GGML_TYPE_F16, GGML_TYPE_F32, GGML_TYPE_BF16, GGML_TYPE_Q8_0,
                     GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_IQ4_NL});
  };
  const ggml_type key_type = cache_type();
  const int64_t key_size = 32 * c.between(1, 4);
  const int64_t keys = c.one_of<int64_t>({c.between(1, 100), 256, 512});
  const int64_t shared_heads = c.between(1, 2);
  const int64_t batches = c.between(1, 2);
  const Dims query_shape{key_size, c.one_of<int64_t>({1, c.between(2, 8), c.between(60, 70)}),
                         shared_heads * c.between(1, 3), batches};
  const float spread = c.one_of({0.3F, 1.0F, 4.0F});
  const float mean = c.one_of({0.0F, 1.0F});

  ggml_tensor* query = c.strided(GGML_TYPE_F32, query_shape, [&] { return spread * c.normal(); });
  ggml_tensor* key = c.strided(key_type, {key_size, keys, shared_heads, batches});
  ggml_tensor* value =
      c.strided(c.coin() ? key_type : cache_type(), {32 * c.between(1, 3), keys, shared_heads, batches},
                [&] { return mean + c.normal(); });
  const float max_bias = c.one_of({0.0F, 0.0F, 8.0F});
  const Dims mask_shape{keys, query_shape[1], 1, c.coin() ? 1 : batches};
  ggml_tensor* mask = max_bias > 0 || c.coin() ? window_mask(c, GGML_TYPE_F16, mask_shape, max_bias > 0) : nullptr;
  ggml_tensor* result =
      ggml_flash_attn_ext(c.context, query, key, value, mask, 1 / std::sqrt(static_cast<float>(key_size)), max_bias,
                          c.one_of({0.0F, 0.0F, 2.0F, 50.0F}));
  ggml_flash_attn_ext_add_sinks(result, sinks(c, query_shape[2]));
  if (c.coin()) ggml_flash_attn_ext_set_prec(result, GGML_PREC_F32);
  return result;
});

}  // namespace
}  // namespace opdiff::testing
