#include "reference/elementwise.h"

#include <cmath>

#include "reference/ggml/rules.h"
#include "reference/indexing.h"

namespace opdiff {
namespace {

using enum Arithmetic;

// A curve that may depend on the op's parameters and on the arithmetic.
using CurveOf = std::function<Curve(const Op&, Arithmetic)>;

CurveOf always(const Curve& curve) {
  return [=](const Op&, Arithmetic) { return curve; };
}

CurveOf by_arithmetic(Curve (*curve)(Arithmetic)) {
  return [=](const Op&, Arithmetic arithmetic) { return curve(arithmetic); };
}

// The CPU looks these two up in tables, the first only between -10 and 10.
Curve gelu(Arithmetic arithmetic) {
  const Curve curve = curves::gelu_tanh(arithmetic);
  return arithmetic == float16_table ? curves::tabulated(curve, 10) : curve;
}

Curve quick_gelu(Arithmetic arithmetic) {
  const Curve curve = curves::swish(1.702);
  return arithmetic == float16_table ? curves::tabulated(curve, INFINITY) : curve;
}

Curve scale(const Op& op, Arithmetic) { return curves::affine(op.real_param(0), op.real_param(1)); }
Curve leaky_relu(const Op& op, Arithmetic) { return curves::leaky_relu(op.real_param(0)); }

Curve clamp(const Op& op, Arithmetic) {
  if (op.real_param(0) > op.real_param(1)) throw NoReference("its lower limit is above its upper limit");
  return curves::clamp(op.real_param(0), op.real_param(1));
}

Curve xielu(const Op& op, Arithmetic) {
  return curves::xielu(op.real_param(1), op.real_param(2), op.real_param(3), op.real_param(4));
}

Curve oai_gate(const Op& op, Arithmetic) {
  return curves::composed(curves::swish(op.real_param(2)), curves::clamp(-INFINITY, op.real_param(3)));
}

Curve oai_factor(const Op& op, Arithmetic) {
  return curves::composed(curves::affine(1, 1), curves::clamp(-op.real_param(3), op.real_param(3)));
}

Rule binary_rule(std::string_view name, Binary operation) {
  return {name, "", {float32}, [=](const Op& op, Arithmetic) {
            return binary(operation, op.inputs[0], op.inputs[1], op.output.shape);
          }};
}

Rule curve_rule(std::string_view name, std::string_view variant, std::vector<Arithmetic> allowed,
                const CurveOf& curve) {
  return {name, variant, std::move(allowed), [=](const Op& op, Arithmetic arithmetic) {
            if (op.inputs[0].shape != op.output.shape) throw mismatched_shapes();
            return unary(op.inputs[0], curve(op, arithmetic));
          }};
}

Tensor half_of_rows(Tensor x, bool second) {
  if (!x || x.type->is_quantised()) throw mismatched_shapes();
  x.shape[0] /= 2;
  if (second) x.data += x.shape[0] * x.strides[0];
  return x;
}

Rule glu_rule(std::string_view variant, std::vector<Arithmetic> allowed, const CurveOf& gate_curve,
              const CurveOf& x_curve = always(curves::identity())) {
  return {"GLU", variant, std::move(allowed), [=](const Op& op, Arithmetic arithmetic) {
            const bool is_split = static_cast<bool>(op.inputs[1]);
            const bool is_swapped = op.params[1] != 0;
            const Tensor gate = is_split ? op.inputs[0] : half_of_rows(op.inputs[0], is_swapped);
            const Tensor x = is_split ? op.inputs[1] : half_of_rows(op.inputs[0], !is_swapped);
            if (x.shape != op.output.shape) throw mismatched_shapes();
            return gated(gate, gate_curve(op, arithmetic), x, x_curve(op, arithmetic));
          }};
}

Work add_id(const Op& op, Arithmetic) { return add_indexed_rows(op.inputs[0], op.inputs[1], op.inputs[2]); }
Work add_rel_pos(const Op& op, Arithmetic) { return add_grid_terms(op.inputs[0], op.inputs[1], op.inputs[2]); }

}  // namespace

Rules ggml_elementwise_rules() {
  return {
      binary_rule("ADD", Binary::add),
      binary_rule("ADD1", Binary::add),
      binary_rule("SUB", Binary::subtract),
      binary_rule("MUL", Binary::multiply),
      binary_rule("DIV", Binary::divide),
      {"ADD_ID", "", {float32}, add_id},
      {"ADD_REL_POS", "", {float32}, add_rel_pos},

      curve_rule("SQR", "", {float32}, always(curves::square())),
      curve_rule("SQRT", "", {float32}, always(curves::sqrt())),
      curve_rule("LOG", "", {float32}, always(curves::log())),
      curve_rule("SIN", "", {float32, fast_sine}, by_arithmetic(curves::sin)),
      curve_rule("COS", "", {float32, fast_sine}, by_arithmetic(curves::cos)),
      curve_rule("SCALE", "", {float32}, scale),
      curve_rule("CLAMP", "", {exact}, clamp),
      curve_rule("LEAKY_RELU", "", {float32}, leaky_relu),

      curve_rule("UNARY", "ABS", {exact}, always(curves::abs())),
      curve_rule("UNARY", "SGN", {exact}, always(curves::sign())),
      curve_rule("UNARY", "NEG", {exact}, always(curves::negative())),
      curve_rule("UNARY", "STEP", {exact}, always(curves::step())),
      curve_rule("UNARY", "RELU", {exact}, always(curves::relu())),
      curve_rule("UNARY", "FLOOR", {exact}, always(curves::floor())),
      curve_rule("UNARY", "CEIL", {exact}, always(curves::ceil())),
      curve_rule("UNARY", "ROUND", {exact}, always(curves::round())),
      curve_rule("UNARY", "TRUNC", {exact}, always(curves::trunc())),
      curve_rule("UNARY", "EXP", {float32}, always(curves::exp())),
      curve_rule("UNARY", "EXPM1", {float32}, always(curves::expm1())),
      curve_rule("UNARY", "ELU", {float32}, always(curves::elu())),
      curve_rule("UNARY", "XIELU", {float32}, xielu),
      curve_rule("UNARY", "SOFTPLUS", {float32}, always(curves::softplus())),
      curve_rule("UNARY", "HARDSIGMOID", {float32}, always(curves::hard_sigmoid())),
      curve_rule("UNARY", "HARDSWISH", {float32}, always(curves::hard_swish())),
      curve_rule("UNARY", "SIGMOID", {float32}, always(curves::sigmoid())),
      curve_rule("UNARY", "SILU", {float32}, always(curves::swish(1))),
      curve_rule("UNARY", "TANH", {float32, fast_sine}, by_arithmetic(curves::tanh)),
      curve_rule("UNARY", "GELU", {float32, float16_table, fast_sine}, by_arithmetic(gelu)),
      curve_rule("UNARY", "GELU_QUICK", {float32, float16_table}, by_arithmetic(quick_gelu)),
      curve_rule("UNARY", "GELU_ERF", {float32}, always(curves::gelu_erf())),

      glu_rule("REGLU", {float32}, always(curves::relu())),
      glu_rule("SWIGLU", {float32}, always(curves::swish(1))),
      glu_rule("SWIGLU_OAI", {float32}, oai_gate, oai_factor),
      glu_rule("GEGLU", {float32, float16_table, fast_sine}, by_arithmetic(gelu)),
      glu_rule("GEGLU_QUICK", {float32, float16_table}, by_arithmetic(quick_gelu)),
      glu_rule("GEGLU_ERF", {float32}, always(curves::gelu_erf())),
  };
}

}  // namespace opdiff
