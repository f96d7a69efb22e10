#include <cmath>
#include <string>
#include <utility>

#include "harness.h"

namespace opdiff::testing {
namespace {

ggml_type real_type(Case& c) { return c.one_of({GGML_TYPE_F32, GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16}); }
ggml_type f32_or_f16(Case& c) { return c.one_of({GGML_TYPE_F32, GGML_TYPE_F32, GGML_TYPE_F16}); }
Dims any_shape(Case& c) { return c.shape({c.one_of({4, 300}), 5, 3, 3}); }

// Magnitudes from 10^lowest to 10^highest, of either sign.
Case::Values wide(Case& c, float lowest, float highest) {
  return [=, &c] { return std::pow(10.0F, c.uniform(lowest, highest)) * (c.coin() ? 1.0F : -1.0F); };
}

// Products and quotients of two of these are in the type's range.
Case::Values operands(Case& c, ggml_type type) {
  return type == GGML_TYPE_F16 || c.coin() ? wide(c, -2, 2) : wide(c, -18, 18);
}

// Mostly where activations bend, with both tails, zeros, ties and denormals. The first, which the harness
// spoils, is one where every function is well defined.
Case::Values arguments(Case& c, float largest) {
  return [=, &c, is_first = true] mutable {
    if (std::exchange(is_first, false)) return c.uniform(0.5, 1.2);
    const float tail = wide(c, -8, std::log10(largest))();
    const float bend = 3 * c.normal();
    const float x = c.one_of({bend, bend, tail, tail, c.uniform(-110, 110), std::round(2 * bend) / 2, bend * 1e-39F});
    return std::abs(x) <= largest ? x : tail;
  };
}

Generator broadcast(decltype(ggml_add)* fresh, decltype(ggml_add)* in_place) {
  return [=](Case& c) {
    const Dims tile = c.shape({c.one_of({1, 100}), 3, 2, 2});
    const Dims shape{tile[0] * c.one_of({1, 1, 2, 7}), tile[1] * c.between(1, 3), tile[2] * c.between(1, 2),
                     tile[3] * c.between(1, 2)};
    const ggml_type type = real_type(c);
    ggml_tensor* a = c.strided(type, shape, operands(c, type));
    ggml_tensor* b = c.scattered(c.coin() ? type : GGML_TYPE_F32, tile, operands(c, type));
    return (c.coin() ? fresh : in_place)(c.context, a, b);
  };
}

const Property add("ADD", broadcast(ggml_add, ggml_add_inplace));
const Property sub("SUB", broadcast(ggml_sub, ggml_sub_inplace));
const Property mul("MUL", broadcast(ggml_mul, ggml_mul_inplace));
const Property div("DIV", broadcast(ggml_div, ggml_div_inplace));

const Property add_mask(
    "ADD",
    [](Case& c) {
      const Dims shape = any_shape(c);
      ggml_tensor* mask = c.packed(GGML_TYPE_F32, {shape[0], shape[1], 1, 1}, [&] { return c.coin() ? 0 : -INFINITY; });
      return ggml_add(c.context, c.strided(GGML_TYPE_F32, shape), mask);
    },
    "mask");

const Property add_quantised(
    "ADD",
    [](Case& c) {
      const Dims shape{256 * c.between(1, 2), c.between(1, 4), c.between(1, 2), 1};
      ggml_tensor* a = c.packed(c.one_of({GGML_TYPE_Q4_0, GGML_TYPE_Q8_0, GGML_TYPE_Q4_K}), shape);
      return ggml_add(c.context, a, c.packed(GGML_TYPE_F32, shape));
    },
    "quantised");

// ggml deprecates its builder, but older programs still make the op.
const Property add1("ADD1", [](Case& c) {
  const ggml_type type = real_type(c);
  ggml_tensor* scalar = c.packed(c.coin() ? type : GGML_TYPE_F32, {1, 1, 1, 1});
  ggml_tensor* node = ggml_add(c.context, c.strided(type, any_shape(c), operands(c, type)), scalar);
  node->op = GGML_OP_ADD1;
  return node;
});

const Property add_id("ADD_ID", [](Case& c) {
  const Dims shape = c.shape({100, 4, 6, 1});
  const int64_t experts = c.between(1, 8);
  ggml_tensor* ids = c.strided(GGML_TYPE_I32, {shape[1], shape[2], 1, 1},
                               [&] { return static_cast<float>(c.between(0, experts - 1)); });
  return ggml_add_id(c.context, c.strided(GGML_TYPE_F32, shape), c.strided(GGML_TYPE_F32, {shape[0], experts, 1, 1}),
                     ids);
});

const Property add_rel_pos("ADD_REL_POS", [](Case& c) {
  const Dims terms = c.shape({7, 4, 4, 3});
  ggml_tensor* x = c.packed(GGML_TYPE_F32, {terms[0] * terms[0], terms[1] * terms[2], terms[3], 1});
  ggml_tensor* across = c.packed(GGML_TYPE_F32, terms);
  return (c.coin() ? ggml_add_rel_pos : ggml_add_rel_pos_inplace)(c.context, x, across, c.packed(GGML_TYPE_F32, terms));
});

// Rows are evenly spaced, which is all that some of the CPU's kernels can follow.
ggml_tensor* padded(Case& c, ggml_type type, const Dims& shape, const Case::Values& values) {
  ggml_tensor* all = c.packed(type, {shape[0] + c.one_of({0, 3}), shape[1], shape[2], shape[3]}, values);
  return ggml_view_4d(c.context, all, shape[0], shape[1], shape[2], shape[3], all->nb[1], all->nb[2], all->nb[3], 0);
}

Generator function(decltype(ggml_sqr)* fresh, decltype(ggml_sqr)* in_place, Case::Values (*values)(Case&, ggml_type)) {
  return [=](Case& c) {
    const ggml_type type = real_type(c);
    return (c.coin() ? fresh : in_place)(c.context, padded(c, type, any_shape(c), values(c, type)));
  };
}

Case::Values positive(Case& c, ggml_type type) {
  return [&c, any = operands(c, type)] { return c.one_of({std::abs(any()), 1 + c.normal() / 1000, 0.0F}); };
}

Case::Values angles(Case& c, ggml_type) { return arguments(c, 1e4); }

const Property sqr("SQR", function(ggml_sqr, ggml_sqr_inplace, operands));
const Property sqrt("SQRT", function(ggml_sqrt, ggml_sqrt_inplace, positive));
const Property log("LOG", function(ggml_log, ggml_log_inplace, positive));
const Property sin("SIN", function(ggml_sin, ggml_sin_inplace, angles));
const Property cos("COS", function(ggml_cos, ggml_cos_inplace, angles));

const Property scale("SCALE", [](Case& c) {
  ggml_tensor* x = c.packed(GGML_TYPE_F32, any_shape(c), operands(c, GGML_TYPE_F32));
  const float factor = wide(c, -4, 4)();
  const float bias = c.one_of({0.0F, c.normal()});
  return (c.coin() ? ggml_scale_bias : ggml_scale_bias_inplace)(c.context, x, factor, bias);
});

const Property clamp("CLAMP", [](Case& c) {
  ggml_tensor* x = padded(c, f32_or_f16(c), any_shape(c), arguments(c, 1e4));
  const float low = c.normal();
  return ggml_clamp(c.context, x, c.one_of({low, low, -INFINITY}), c.one_of({low + c.uniform(0, 5), INFINITY}));
});

const Property leaky_relu("LEAKY_RELU", [](Case& c) {
  ggml_tensor* x = padded(c, f32_or_f16(c), any_shape(c), arguments(c, 1e4));
  return ggml_leaky_relu(c.context, x, c.uniform(-1, 2), c.coin());
});

ggml_tensor* activation(Case& c, ggml_unary_op id) {
  const ggml_type type = f32_or_f16(c);
  const bool grows = id == GGML_UNARY_OP_EXP || id == GGML_UNARY_OP_EXPM1 || id == GGML_UNARY_OP_XIELU;
  const float largest = type == GGML_TYPE_F16 ? 10 : 80;
  ggml_tensor* x = padded(c, type, any_shape(c), arguments(c, grows ? largest : 5e4F));
  if (id == GGML_UNARY_OP_XIELU) return ggml_xielu(c.context, x, c.normal(), c.normal(), c.uniform(0, 1), -1e-6F);
  return (c.coin() ? ggml_unary : ggml_unary_inplace)(c.context, x, id);
}

ggml_tensor* glu(Case& c, ggml_glu_op id) {
  const bool is_oai = id == GGML_GLU_OP_SWIGLU_OAI;
  const ggml_type type = is_oai ? GGML_TYPE_F32 : f32_or_f16(c);
  const Case::Values values = arguments(c, type == GGML_TYPE_F16 ? 200 : 5e4F);
  const bool is_split = c.coin();
  Dims shape = any_shape(c);
  shape[0] *= is_split ? 1 : 2;
  ggml_tensor* a = padded(c, type, shape, values);
  ggml_tensor* b = is_split ? padded(c, type, shape, values) : nullptr;
  if (is_oai) return ggml_swiglu_oai(c.context, a, b, c.uniform(0.5, 2), c.uniform(2, 8));
  return is_split ? ggml_glu_split(c.context, a, b, id) : ggml_glu(c.context, a, id, c.coin());
}

template <typename Id>
std::vector<Property> each_variant(const std::string& op, Id count, const char* (*name)(Id),
                                   ggml_tensor* (*build)(Case&, Id)) {
  std::vector<Property> properties;
  for (int i = 0; i < count; ++i) {
    const auto id = static_cast<Id>(i);
    properties.emplace_back(op + " " + name(id), [=](Case& c) { return build(c, id); });
  }
  return properties;
}

const auto activations = each_variant("UNARY", GGML_UNARY_OP_COUNT, ggml_unary_op_name, activation);
const auto glus = each_variant("GLU", GGML_GLU_OP_COUNT, ggml_glu_op_name, glu);

}  // namespace
}  // namespace opdiff::testing
