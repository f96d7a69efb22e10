#include <cmath>

#include "harness.h"

namespace opdiff::testing {
namespace {

constexpr ggml_type f32 = GGML_TYPE_F32;

// Terms that cancel, that share a sign, or that are all the same and so round the same way each time.
ggml_tensor* terms(Case& c, ggml_type type, const Dims& largest) {
  const float scale = std::pow(10.0F, type == f32 ? c.uniform(-6, 6) : c.uniform(-2, 0));
  const float spread = c.one_of({0.0F, 1.0F, 1.0F});
  const float mean = spread == 0 || c.coin() ? c.uniform(1, 4) : 0;
  return c.strided(type, c.shape(largest), [&] { return scale * (mean + spread * c.normal()); });
}

Generator by_row(decltype(ggml_sum_rows)* build) {
  return [=](Case& c) { return build(c.context, terms(c, f32, {c.one_of({5, 3000}), 4, 3, 2})); };
}

const Property sum("SUM", [](Case& c) {
  return ggml_sum(c.context, terms(c, c.one_of({f32, GGML_TYPE_F16, GGML_TYPE_BF16}), {200, 4, 3, 2}));
});
const Property sum_rows("SUM_ROWS", by_row(ggml_sum_rows));
const Property mean("MEAN", by_row(ggml_mean));
const Property cumsum("CUMSUM", by_row(ggml_cumsum));

// Matrices only: with more dimensions the CPU backend reads the wrong rows.
const Property count_equal("COUNT_EQUAL", [](Case& c) {
  const Dims shape = c.shape({200, 9, 1, 1});
  ggml_tensor* a = c.scattered(GGML_TYPE_I32, shape);
  return ggml_count_equal(c.context, a, c.scattered(GGML_TYPE_I32, shape));
});

// Rows have ties and masked elements, but never between neighbours at indices 2i and 2i + 1, which the harness
// exchanges to spoil a result.
ggml_tensor* scores(Case& c, const Dims& largest) {
  Dims shape = c.shape(largest);
  shape[0] *= 2;
  const bool has_ties = c.coin();
  int64_t index = 0;
  return c.packed(f32, shape, [&] {
    if (!has_ties) return c.normal();
    return ++index % 2 == 0 ? c.one_of({std::round(c.normal()), -INFINITY}) : std::round(c.normal()) + 0.5F;
  });
}

const Property argmax("ARGMAX", [](Case& c) { return ggml_argmax(c.context, scores(c, {300, 6, 1, 1})); });

const Property argsort("ARGSORT", [](Case& c) {
  return ggml_argsort(c.context, scores(c, {300, 4, 3, 2}), c.one_of({GGML_SORT_ORDER_ASC, GGML_SORT_ORDER_DESC}));
});

// Without ties, since the spoilt index could be one of the last that qualify.
const Property top_k("TOP_K", [](Case& c) {
  ggml_tensor* x = c.packed(f32, c.shape({600, 4, 3, 2}));
  return ggml_top_k(c.context, x, c.between(1, x->ne[0]));
});

}  // namespace
}  // namespace opdiff::testing
