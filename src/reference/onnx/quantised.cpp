// Ops on affine codes: real = (code - zero point) * scale.
#include "reference/onnx/quantised.h"

#include <numeric>

#include "base/parallel.h"
#include "reference/elementwise.h"
#include "reference/onnx/product.h"
#include "reference/onnx/rules.h"
#include "tensor/arrange.h"
#include "tensor/minifloat.h"

namespace opdiff::onnx {
namespace {

using enum Arithmetic;

// Scales or zero points in a shape that broadcasts to x.
Value laid_along(const Value& numbers, const Value& x, int64_t given_axis, int64_t block) {
  if (!numbers) return scalar_of(0);
  if (numbers.size() == 1) return numbers.reshaped({});
  const int axis = axis_of(given_axis, x.rank());
  if (block <= 0) return by_channel(numbers, x.rank() - axis + 1);
  Shape blocks(x.shape[axis]);
  for (int64_t i = 0; i < x.shape[axis]; ++i) blocks[i] = i / block;
  return plan_as("Gather", {numbers, Value::of_integers(types::i64, {x.shape[axis]}, blocks)}, exact,
                 {{"axis", int64_t{axis}}})
      .value;
}

Result dequantised(const Value& codes, const Value& scale, const Value& zero, const Type& type) {
  // A code beyond 2^24 and the product are each rounded, and so is a scale on its way to a 16-bit type.
  const double error = 2 * float32_ulp + (&type != scale.type && is_half(type) ? type.roundoff : 0);
  const auto fill = [=, scales = Broadcast(scale, codes.shape),
                     zeros = Broadcast(zero ? zero : scalar_of(0), codes.shape)](const Stretch& s) {
    codes.view().read_flat(s.first, s.value);
    zeros.read(s.first, s.slack);
    for (size_t i = 0; const double factor : scales.along(s)) {
      s.value[i] = (s.value[i] - s.slack[i]) * factor;
      s.slack[i] = error * std::abs(s.value[i]);
      ++i;
    }
  };
  return {type, codes.shape, by_stretches(codes.size(), fill)};
}

// Codes of `type` for reals that are not yet divided by `scale`. A code may be any that the real's budget reaches.
// `doubt_in_codes` is for kernels that work on codes before they remove the zero points.
Result quantised(const Result& real, const Value& scale, const Value& zero, const Type& type, double doubt_in_codes = 0,
                 bool saturates = true) {
  const Shape& shape = real.value.shape;
  const double roundoff = is_half(*scale.type) ? scale.type->roundoff : 0;
  const auto code_of = [&type, saturates](double x, double zero_point) -> double {
    if (type.kind == Type::Kind::integer) return saturated(std::nearbyint(x) + zero_point, type);
    return decode_minifloat(type, encode_minifloat(type, zero_point == 0 ? x : x + zero_point, saturates));
  };
  const auto step = [=, scales = Broadcast(scale, shape),
                     zeros = Broadcast(zero ? zero : scalar_of(0), shape)](const Stretch& s) {
    const std::vector<double> zero_points = zeros.along(s);
    for (size_t i = 0; const double divisor : scales.along(s)) {
      const double x = static_cast<float>(s.value[i] / divisor);
      int exponent = 0;
      const double division = std::frexp(divisor, &exponent) == 0.5 ? 0 : division_error + roundoff;
      const double reach =
          std::isfinite(x) ? s.slack[i] / std::abs(divisor) + division * std::abs(x) + doubt_in_codes : 0;
      s.value[i] = code_of(x, zero_points[i]);
      s.slack[i] =
          std::max(code_of(x + reach, zero_points[i]) - s.value[i], s.value[i] - code_of(x - reach, zero_points[i]));
      ++i;
    }
  };
  return {type, shape, then(real.work, step)};
}

Result as_work(const Value& x) { return {*x.type, x.shape, keeping(unary(x.view(), curves::identity()), {x})}; }

Results plan_quantise(const Args& a) {
  const auto laid = [&](int input) {
    return laid_along(a.optional(input), a[0], a.integer("axis", 1), a.integer("block_size", 0));
  };
  const Type& type = a.has(2) ? *a[2].type : a.type("output_dtype", types::u8);
  const bool saturates = a.flag("saturate", true);
  require_fit(a.has(1));
  Result result = quantised(as_work(a[0]), laid(1), laid(2), type, 0, saturates);
  if (is_half(a.type("precision", types::f32)) && !is_half(*a[1].type)) throw unknown_mode("precision");
  if (!saturates && type.kind != Type::Kind::integer) throw unknown_mode("saturate=0");
  return {result};
}

Results plan_dequantise(const Args& a) {
  const auto laid = [&](int input) {
    return laid_along(a.optional(input), a[0], a.integer("axis", 1), a.integer("block_size", 0));
  };
  return {dequantised(a[0], laid(1), laid(2), a.type("output_dtype", *a[1].type))};
}

// The scale and the zero point are judged by themselves, so the codes follow the backend's.
Results plan_dynamic(const Args& a) {
  double low = 0;
  double high = 0;
  for (const double value : a[0].values()) {
    if (!std::isfinite(value)) throw NoReference("its inputs hold NaN or Inf");
    low = std::min(low, value);
    high = std::max(high, value);
  }
  // Any scale serves where all is 0.
  const Estimate scale =
      high == low ? Estimate{1.0 / 255, 1} : estimate::quotient(estimate::difference({high}, {low}), {255});
  Value used_scale = a.claimed(1, types::f32, {});
  if (!used_scale || !(used_scale.values()[0] > 0))
    used_scale = scalar_of(high == low ? scale.value : static_cast<float>(high - low) / 255.0F, types::f32);
  const Result zero = quantised(as_work(scalar_of(-low)), used_scale, {}, types::u8);
  Value used_zero = a.claimed(2, types::u8, {});
  if (!used_zero) used_zero = evaluate(zero).value;
  const Estimate shown{a.call.outputs.empty() ? used_scale.values()[0] : scale.value, scale.slack};
  return {quantised(as_work(a[0]), used_scale, used_zero, types::u8), listed(types::f32, {}, std::span(&shown, 1)),
          zero};
}

// Small whole numbers are exact as floats, and so are their products and the kernels' float64 sums.
Value centred(const Value& codes, const Value& zero) {
  require_fit(codes.type->block_bytes == 1);
  const Value result = Value::uninitialised(types::f32, codes.shape);
  const Broadcast zeros(zero ? zero : scalar_of(0), codes.shape);
  constexpr int64_t piece = 4096;
  const int64_t size = codes.size();
  parallel_for(divide_up(size, piece), [&](int64_t task, int) {
    const std::span values(reinterpret_cast<float*>(result.mutable_data()) + task * piece,
                           std::min(piece, size - task * piece));
    std::vector<double> offsets(values.size());
    zeros.read(task * piece, offsets);
    codes.view().read({task * piece, 0, 0, 0}, values);
    for (size_t i = 0; i < values.size(); ++i) values[i] -= static_cast<float>(offsets[i]);
  });
  return result;
}

// Of 8-bit reals, the sums are rounded after all.
Result exact_sums(const Result& sums, const Value& codes) {
  if (!is_integer(codes)) return sums;
  return {types::i32, sums.value.shape, then(sums.work, [](const Stretch& s) { std::ranges::fill(s.slack, 0); })};
}

// A list of numbers belongs to the rows of the left matrix.
Value by_row(const Value& numbers) {
  return numbers.rank() == 1 && numbers.size() > 1 ? by_channel(numbers, 3)
         : numbers.size() == 1                     ? numbers.reshaped({})
                                                   : numbers;
}
Value by_column(const Value& numbers) { return numbers.size() == 1 ? numbers.reshaped({}) : numbers; }

Result integer_product(const Value& a, const Value& a_zero, const Value& b, const Value& b_zero) {
  return exact_sums(product_of(centred(a, by_row(a_zero)), centred(b, by_column(b_zero)), float32), a);
}

Result integer_convolution(const Args& a, const Value& x, const Value& x_zero, const Value& filters,
                           const Value& filter_zero) {
  return exact_sums(
      convolution_of(a, centred(x, by_column(x_zero)), centred(filters, by_channel(filter_zero, filters.rank() + 1))),
      x);
}

// sums * first * second, in float32 steps.
Result rescaled(Result sums, const Value& first, const Value& second, const Value& addend = {}) {
  sums.value.type = first.type;
  return affine(affine(sums, first, {}), second, addend);
}

Result plus_codes(const Result& sums, const Value& bias) {
  if (!bias) return sums;
  return {types::i32, sums.value.shape, then(sums.work, [terms = Broadcast(bias, sums.value.shape)](const Stretch& s) {
            std::ranges::transform(s.value, terms.along(s), s.value.begin(), std::plus());
          })};
}

Results plan_linear_product(const Args& a) {
  const Result sums = integer_product(a[0], a[2], a[3], a[5]);
  return {quantised(rescaled(sums, by_row(a[1]), by_column(a[4])), by_row(a[6]), by_row(a[7]), *a[7].type)};
}

Results plan_linear_convolution(const Args& a) {
  const int rank = a[0].rank();
  const Result sums = plus_codes(integer_convolution(a, a[0], a[2], a[3], a[5]), by_channel(a.optional(8), rank));
  return {
      quantised(rescaled(sums, by_column(a[1]), by_channel(a[4], rank)), by_column(a[6]), by_column(a[7]), *a[7].type)};
}

Results plan_gemm(const Args& a) {
  const auto matrix = [&](int input, const char* flag) {
    return a.flag(flag) ? transposed(a[input], {1, 0}) : a[input];
  };
  const Result sums = plus_codes(integer_product(matrix(0, "transA"), a[2], matrix(3, "transB"), a[5]), a.optional(6));
  const Result real = affine(rescaled(sums, by_column(a[1]), by_column(a[4])), scalar_of(a.real("alpha", 1)), {});
  return {a.has(7) ? quantised(real, by_column(a[7]), by_column(a[8]), *a[8].type) : real};
}

Results plan_product_to_float(const Args& a) {
  return {rescaled(integer_product(a[0], a.optional(4), a[1], a.optional(5)), by_row(a[2]), by_column(a[3]),
                   a.optional(6))};
}

// The codes that it makes cannot be seen, so each one at a tie may move the result by its weight.
Results plan_dynamic_product(const Args& a) {
  const Call inner{{.op = "DynamicQuantizeLinear"}, {a[0]}};
  const Results parts = plan_dynamic({inner});
  const Evaluated codes = evaluate(parts[0]);
  const Evaluated zero = evaluate(parts[2]);
  const Value scale = Value::of(types::f32, {}, evaluate(parts[1]).value.values());
  const Value left = Value::of(types::u8, a[0].shape, codes.value.values());
  Result sums = integer_product(left, zero.value, a[1], a.optional(3));
  const Value sizes = evaluate(plan_as("Abs", {centred(a[1], by_column(a.optional(3)))}, exact)).value;
  const Value reach = evaluate(product_of(codes.slack, sizes, float32)).value;
  sums.work =
      then(sums.work, [moved = Broadcast(reach, reach.shape)](const Stretch& s) { moved.read(s.first, s.slack); });
  Result result = rescaled(sums, scale, by_column(a[2]), a.optional(4));
  if (zero.slack.values()[0] > 0) result.doubt = "its zero point lies at a tie";
  return {result};
}

// A com.microsoft op that is a standard one between dequantising and quantising.
Result between_codes(const Args& a, const std::vector<int>& operands, int output_scale) {
  std::vector<Value> reals;
  double reach = 1;  // In units of the range of the output's codes.
  for (const int first : operands) {
    reals.push_back(
        evaluate(dequantised(a[first], by_column(a[first + 1]), by_column(a.optional(first + 2)), types::f64)).value);
    reach += std::abs(a.scalar(first + 1) / a.scalar(output_scale));
  }
  if (a.flag("channels_last")) throw unknown_mode("channels_last");
  const Result real =
      plan_as(a.op().substr(std::string_view("QLinear").size()), reals, approximation, a.call.node.attributes);
  Result result =
      quantised(real.work ? real : as_work(real.value), by_column(a[output_scale]),
                by_column(a.optional(output_scale + 1)), *a[operands[0]].type, 256 * reach * 4 * float32_ulp);
  result.doubt = real.doubt;
  return result;
}

Results plan_linear_concat(const Args& a) {
  std::vector<int> operands;
  for (int first = 2; first < a.count(); first += 3) operands.push_back(first);
  require_fit(!operands.empty());
  return {between_codes(a, operands, 0)};
}

// Four-bit codes may also be packed in bytes, along the last dimension.
Results plan_gather_blocks(const Args& a) {
  a.know_only("bits block_size gather_axis quantize_axis", 4);
  const bool is_packed = a[0].type == &types::u8 && a.integer("bits", 4) == 4;
  const int axis = axis_of(a.integer("gather_axis", 0), a[0].rank());
  const int block_axis = axis_of(a.integer("quantize_axis", 1), a[0].rank());
  if (axis == block_axis || (is_packed && block_axis != a[0].rank() - 1)) throw unknown_mode("quantize_axis");
  const auto rows = [&](int input) {
    Value taken = plan_as("Gather", {a[input], a[1]}, exact, {{"axis", int64_t{axis}}}).value;
    if (!is_packed || taken.type != &types::u8) return taken;
    Shape shape = taken.shape;
    shape.at(shape.size() - 1) *= 2;
    return unpack(types::u4, shape, taken.data);
  };
  const Value codes = rows(0);
  const int moved_axis = block_axis + (block_axis > axis ? a[1].rank() - 1 : 0);
  const auto laid = [&](int input) { return laid_along(rows(input), codes, moved_axis, a.integer("block_size", 128)); };
  return {dequantised(codes, laid(2),
                      a.has(3) ? laid(3)
                               : scalar_of(a[0].type != &types::u8 ? 0
                                           : is_packed             ? 8
                                                                   : 128),
                      *a[2].type)};
}

}  // namespace

double saturated(double value, const Type& type) {
  const auto range = 2 * static_cast<double>(uint64_t{1} << (type.bits() - 1));
  return type.is_unsigned ? std::clamp(value, 0.0, range - 1) : std::clamp(value, -range / 2, range / 2 - 1);
}

NodeRules quantised_rules() {
  return {
      {"QuantizeLinear ms.QuantizeLinear", {float32}, plan_quantise},
      {"DequantizeLinear ms.DequantizeLinear", {float32}, plan_dequantise},
      {"DynamicQuantizeLinear", {float32}, plan_dynamic},
      {"MatMulInteger",
       {exact},
       [](const Args& a) -> Results { return {integer_product(a[0], a.optional(2), a[1], a.optional(3))}; }},
      {"ConvInteger",
       {exact},
       [](const Args& a) -> Results { return {integer_convolution(a, a[0], a.optional(2), a[1], a.optional(3))}; }},
      {"QLinearMatMul", {float32}, plan_linear_product},
      {"QLinearConv", {float32}, plan_linear_convolution},
      {"ms.QGemm", {float32}, plan_gemm},
      {"ms.MatMulIntegerToFloat", {float32}, plan_product_to_float},
      {"ms.DynamicQuantizeMatMul", {float32}, plan_dynamic_product},
      {"ms.QLinearAdd ms.QLinearMul",
       {float32},
       [](const Args& a) -> Results { return {between_codes(a, {0, 3}, 6)}; }},
      {"ms.QLinearSigmoid ms.QLinearLeakyRelu ms.QLinearAveragePool ms.QLinearGlobalAveragePool",
       {float32},
       [](const Args& a) -> Results { return {between_codes(a, {0}, 3)}; }},
      {"ms.QLinearConcat", {float32}, plan_linear_concat},
      {"ms.GatherBlockQuantized", {float32}, plan_gather_blocks},
  };
}

}  // namespace opdiff::onnx
