#include <algorithm>
#include <cmath>

#include "harness.h"

namespace opdiff::testing {
namespace {

constexpr ggml_type f32 = GGML_TYPE_F32;

ggml_type real_type(Case& c) { return c.one_of({f32, GGML_TYPE_F16, GGML_TYPE_BF16}); }
ggml_type plain_type(Case& c) { return c.one_of({f32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_I32, GGML_TYPE_I16}); }
Dims any_shape(Case& c) { return c.shape({c.one_of({4, 150}), 6, 4, 3}); }

ggml_type quantised_cache_type(Case& c) {
  return c.one_of({GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_Q8_0, GGML_TYPE_IQ4_NL});
}

Dims whole_blocks(Case& c, ggml_type type) {
  Dims shape = ggml_is_quantized(type) ? c.shape({3, 6, 2, 2}) : any_shape(c);
  shape[0] *= ggml_blck_size(type);
  return shape;
}

// From below float16's denormals to near its largest value.
Case::Values wide(Case& c) {
  return [&c] { return std::pow(10.0F, c.uniform(-9, 4)) * c.uniform(-3, 3); };
}

Case::Values below(Case& c, int64_t limit) {
  return [=, &c] { return static_cast<float>(c.between(0, limit - 1)); };
}

Dims reshaped(Case& c, Dims shape) {
  std::swap(shape[c.between(0, 3)], shape[c.between(0, 3)]);
  return c.coin() ? shape : Dims{shape[0] * shape[1], shape[2], shape[3], 1};
}

const Property dup("DUP",
                   [](Case& c) { return ggml_dup(c.context, c.scattered(plain_type(c), any_shape(c), wide(c))); });

const Property cont("CONT", [](Case& c) {
  const Dims shape = any_shape(c);
  const Dims to = reshaped(c, shape);
  return ggml_cont_4d(c.context, c.scattered(plain_type(c), shape, wide(c)), to[0], to[1], to[2], to[3]);
});

const Property cpy("CPY", [](Case& c) {
  const Dims shape = any_shape(c);
  ggml_tensor* from = c.scattered(real_type(c), shape, wide(c));
  return ggml_cpy(c.context, from, c.scattered(real_type(c), reshaped(c, shape)));
});

const Property cpy_integer(
    "CPY",
    [](Case& c) {
      const bool to_integer = c.coin();
      ggml_tensor* from = c.scattered(to_integer ? f32 : GGML_TYPE_I32, any_shape(c), wide(c));
      return ggml_cast(c.context, from, to_integer ? GGML_TYPE_I32 : f32);
    },
    "integer");

const Property cpy_encode(
    "CPY",
    [](Case& c) {
      const ggml_type type = c.one_of({quantised_cache_type(c), GGML_TYPE_Q4_K, GGML_TYPE_Q6_K, GGML_TYPE_MXFP4});
      return ggml_cast(c.context, c.strided(real_type(c), whole_blocks(c, type)), type);
    },
    "encode");

const Property cpy_decode(
    "CPY",
    [](Case& c) {
      const ggml_type type = c.weight_type();
      return ggml_cast(c.context, c.strided(type, whole_blocks(c, type)), f32);
    },
    "decode");

const Property get_rows("GET_ROWS", [](Case& c) {
  const ggml_type type = c.one_of({c.weight_type(), c.weight_type(), f32, GGML_TYPE_I32});
  const Dims shape = whole_blocks(c, type);
  ggml_tensor* indices = c.scattered(GGML_TYPE_I32, {c.between(1, 9), shape[2], shape[3], 1}, below(c, shape[1]));
  return ggml_get_rows(c.context, c.strided(type, shape), indices);
});

const Property set_rows("SET_ROWS", [](Case& c) {
  const ggml_type type = c.coin() ? real_type(c) : quantised_cache_type(c);
  const bool is_transposed_cache = !ggml_is_quantized(type) && c.coin();
  const Dims cache = is_transposed_cache ? Dims{1, c.between(1, 5000), 1, 1} : whole_blocks(c, type);
  const Dims places{c.between(1, cache[1]), c.coin() ? cache[2] : 1, c.coin() ? cache[3] : 1, 1};
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < places[1] * places[2]; ++i) indices.append_range(c.distinct(places[0], cache[1]));
  ggml_tensor* rows = c.strided(f32, {cache[0], places[0], cache[2], cache[3]});
  ggml_tensor* base = c.strided(type, cache);
  return ggml_set_rows(c.context, base, rows, c.indices(c.one_of({GGML_TYPE_I32, GGML_TYPE_I64}), places, indices));
});

// Row 0 has one writer at most, so that the spoilt element is specified.
const Property set_rows_racing(
    "SET_ROWS",
    [](Case& c) {
      const ggml_type type = c.coin() ? real_type(c) : quantised_cache_type(c);
      const int64_t width = 32 * c.between(1, 40);
      ggml_tensor* indices = c.indices(GGML_TYPE_I64, {6, 1, 1, 1}, {2, 1, 2, c.between(0, 3), 2, 1});
      return ggml_set_rows(c.context, c.packed(type, {width, 4, 1, 1}), c.packed(f32, {width, 6, 1, 1}), indices);
    },
    "duplicates");

Generator patch(decltype(ggml_set)* fresh, decltype(ggml_set)* in_place) {
  return [=](Case& c) {
    const Dims shape = any_shape(c);
    const Dims size = c.shape(shape);
    ggml_tensor* base = c.packed(f32, shape);
    size_t offset = 0;
    for (int d = 0; d < 4; ++d) offset += c.between(0, shape[d] - size[d]) * base->nb[d];
    const size_t row_step = base->nb[1] * (offset == 0 && 2 * size[1] <= shape[1] ? 2 : 1);
    ggml_tensor* values = c.packed(f32, size);
    return (c.coin() ? fresh : in_place)(c.context, base, values, row_step, base->nb[2], base->nb[3], offset);
  };
}

const Property set("SET", patch(ggml_set, ggml_set_inplace));
const Property acc("ACC", patch(ggml_acc, ggml_acc_inplace));

const Property repeat("REPEAT", [](Case& c) {
  const Dims tile = c.shape({20, 3, 3, 2});
  const Dims times = c.shape({4, 3, 2, 2});
  return ggml_repeat_4d(c.context, c.strided(plain_type(c), tile, wide(c)), tile[0] * times[0], tile[1] * times[1],
                        tile[2] * times[2], tile[3] * times[3]);
});

const Property concat("CONCAT", [](Case& c) {
  const ggml_type type = plain_type(c);
  const int dimension = c.between(0, 3);
  Dims shape = any_shape(c);
  ggml_tensor* first = c.scattered(type, shape, wide(c));
  shape[dimension] = c.between(1, 7);
  return ggml_concat(c.context, first, c.scattered(type, shape, wide(c)), dimension);
});

const Property pad("PAD", [](Case& c) {
  const Dims shape = c.shape({40, 5, 3, 2});
  std::array<int, 8> by{};
  for (int i = 0; i < 8; ++i) by[i] = c.coin() ? 0 : c.between(0, shape[i / 2]);
  ggml_tensor* x = c.scattered(f32, shape);
  const auto build = c.coin() ? ggml_pad_ext : ggml_pad_ext_circular;
  return build(c.context, x, by[0], by[1], by[2], by[3], by[4], by[5], by[6], by[7]);
});

const Property pad_reflect("PAD_REFLECT_1D", [](Case& c) {
  const Dims shape = any_shape(c);
  return ggml_pad_reflect_1d(c.context, c.packed(f32, shape), c.between(0, shape[0] - 1), c.between(0, shape[0] - 1));
});

const Property roll("ROLL", [](Case& c) {
  const Dims shape = any_shape(c);
  const auto shift = [&](int d) { return c.between(1 - shape[d], shape[d] - 1); };
  return ggml_roll(c.context, c.strided(f32, shape), shift(0), shift(1), shift(2), shift(3));
});

const Property diag("DIAG", [](Case& c) { return ggml_diag(c.context, c.strided(f32, c.shape({40, 1, 3, 2}))); });

Generator causal_mask(decltype(ggml_diag_mask_inf)* fresh, decltype(ggml_diag_mask_inf)* in_place) {
  return [=](Case& c) {
    ggml_tensor* x = c.packed(f32, c.shape({30, 20, 3, 2}));
    const int past = c.between(0, 12);
    return (c.coin() ? fresh : in_place)(c.context, x, past);
  };
}

const Property mask_inf("DIAG_MASK_INF", causal_mask(ggml_diag_mask_inf, ggml_diag_mask_inf_inplace));
const Property mask_zero("DIAG_MASK_ZERO", causal_mask(ggml_diag_mask_zero, ggml_diag_mask_zero_inplace));

const Property tri("TRI", [](Case& c) {
  Dims shape = c.shape({30, 1, 3, 2});
  shape[1] = shape[0];
  return ggml_tri(c.context, c.packed(f32, shape), static_cast<ggml_tri_type>(c.between(0, 3)));
});

const Property win_part("WIN_PART", [](Case& c) {
  return ggml_win_part(c.context, c.packed(f32, c.shape({9, 14, 14, 1})), c.between(1, 6));
});

const Property win_unpart("WIN_UNPART", [](Case& c) {
  const auto [channels, width, height, side] = c.shape({9, 14, 14, 6});
  const int64_t windows = ((width + side - 1) / side) * ((height + side - 1) / side);
  return ggml_win_unpart(c.context, c.packed(f32, {channels, side, side, windows}), width, height, side);
});

const Property get_rel_pos("GET_REL_POS", [](Case& c) {
  const int count = c.between(1, 9);
  return ggml_get_rel_pos(c.context, c.packed(GGML_TYPE_F16, {c.between(1, 40), 2 * count - 1, 1, 1}), count, count);
});

const Property fill("FILL", [](Case& c) {
  ggml_tensor* x = c.packed(f32, any_shape(c));
  const float value = c.one_of({wide(c)(), 0.0F, -INFINITY});
  return (c.coin() ? ggml_fill : ggml_fill_inplace)(c.context, x, value);
});

const Property arange("ARANGE", [](Case& c) {
  const float start = c.uniform(-100, 100);
  const float step = c.one_of({1.0F, c.uniform(0.01, 3)});
  return ggml_arange(c.context, start, start + step * c.uniform(1, 5000), step);
});

const Property timestep_embedding("TIMESTEP_EMBEDDING", [](Case& c) {
  ggml_tensor* times = c.packed(f32, {c.between(1, 5), 1, 1, 1}, [&] { return c.uniform(0, 1000); });
  return ggml_timestep_embedding(c.context, times, c.between(2, 330), c.one_of({2, 100, 10000}));
});

}  // namespace
}  // namespace opdiff::testing
