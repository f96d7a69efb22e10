#include "reference/onnx/product.h"

#include <numeric>

#include "base/parallel.h"
#include "reference/matmul.h"
#include "reference/onnx/rules.h"
#include "reference/q8.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

// a is [batches, rows, length] and b is [batches or 1, length, width]. Integers of this size need more than a float.
Value integer_product(const Value& a, const Value& b, const Shape& shape) {
  const Shape left = a.integers();
  const Shape right = b.integers();
  const int64_t length = a.shape[2];
  const int64_t width = b.shape[2];
  Shape sums(count_of(shape));
  for (int64_t i = 0; i < std::ssize(left); ++i) {
    const int64_t row = i / length;
    const int64_t* line = &right[(row / a.shape[1] % b.shape[0] * length + i % length) * width];
    for (int64_t n = 0; n < width; ++n)
      sums[row * width + n] = static_cast<int64_t>(sums[row * width + n] + static_cast<uint64_t>(left[i]) * line[n]);
  }
  return Value::of_integers(*a.type, shape, sums);
}

Value with_last_two_swapped(const Value& x) {
  return x.rank() < 2 ? x : transposed(x, order_with_last(x.rank() - 2, x.rank()));
}

Value factor_of(double number) { return number == 1 ? Value() : scalar_of(number); }

Results plan_gemm(const Args& a) {
  require_fit(a[0].rank() == 2 && a[1].rank() == 2);
  const Value left = a.flag("transA") ? with_last_two_swapped(a[0]) : a[0];
  const Result product = product_of(left, a[1], a.arithmetic, a.flag("transB"));
  const double alpha = a.real("alpha", 1);
  const double beta = a.has(2) ? a.real("beta", 1) : 0;
  if (is_integer(left)) {
    if (alpha != 1 || (beta != 0 && beta != 1)) throw NoReference("it scales integers by a real");
    return {beta == 0 ? product : plan_as("Add", {product.value, a[2]}, a.arithmetic)};
  }
  std::vector<double> bias = beta == 0 ? std::vector<double>() : a[2].values();
  for (double& value : bias) value *= beta;
  return {affine(product, factor_of(alpha), beta == 0 ? Value() : Value::of(types::f64, a[2].shape, bias),
                 bias_roundings(left.shape[1]))};
}

Results plan_fused(const Args& a) {
  const auto batch_first = [&](int input, const char* attribute) {
    if (!a.flag(attribute)) return a[input];
    require_fit(a[input].rank() > 2);
    Shape order = order_with_last(0, a[input].rank() - 1);
    order.push_back(a[input].rank() - 1);
    return transposed(a[input], order);
  };
  const Value left = batch_first(0, "transBatchA");
  const Result product = product_of(a.flag("transA") ? with_last_two_swapped(left) : left,
                                    batch_first(1, "transBatchB"), a.arithmetic, a.flag("transB"));
  return {affine(product, factor_of(a.real("alpha", 1)), {}, 1)};
}

// MatMulNBits's weights as [N, K].
Value block_weights(const Args& a, int64_t block) {
  const int64_t bits = a.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) throw unknown_mode("bits=" + std::to_string(bits));
  const Value weights = Value::uninitialised(types::f32, {a.integer("N"), a.integer("K")});
  const int64_t rows = weights.shape[0];
  const int64_t length = weights.shape[1];
  const int64_t blocks = divide_up(length, block);
  const auto code = [bits](const std::byte* packed, int64_t i) {
    return static_cast<int>(packed[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
  };
  const std::vector<double> scales = a[2].values();
  const bool has_packed_zeros = a.has(3) && a[3].type == &types::u8;
  const std::vector<double> zeros =
      a.has(3) && !has_packed_zeros ? a[3].values() : std::vector<double>(scales.size(), 1 << (bits - 1));
  const int64_t zero_bytes = divide_up(blocks * bits, 8);
  const std::byte* codes = a[1].data;
  const std::byte* packed_zeros = a.optional(3).data;
  require_fit(a[1].size() == rows * blocks * block * bits / 8 && std::ssize(scales) == rows * blocks &&
              zeros.size() == scales.size() && (!has_packed_zeros || a[3].size() == rows * zero_bytes));
  parallel_for(rows, [&](int64_t row, int) {
    float* values = reinterpret_cast<float*>(weights.mutable_data()) + row * length;
    for (int64_t b = 0; b < blocks; ++b) {
      const double zero = has_packed_zeros ? code(packed_zeros + row * zero_bytes, b) : zeros[row * blocks + b];
      for (int64_t k = b * block; k < std::min(length, (b + 1) * block); ++k)
        values[k] = static_cast<float>((code(codes, row * blocks * block + k) - zero) * scales[row * blocks + b]);
    }
  });
  return weights;
}

Result product_of_int8(const Value& x, const Value& weights, int64_t block) {
  const Tensor rows = rows_of(x, x.rank() - 1);
  const int64_t length = rows.shape[0];
  const Value rounded = Value::uninitialised(types::f32, x.shape);
  const auto ties = std::make_shared<std::vector<std::vector<Tie>>>();
  for (int64_t row = 0; row < rows.shape[1]; ++row) {
    std::vector<float> values(divide_up(length, block) * block);
    rows.read({0, row, 0, 0}, std::span(values).first(length));
    ties->push_back(round_to_q8(values, block, types::f32, false));
    std::copy_n(values.begin(), length, reinterpret_cast<float*>(rounded.mutable_data()) + row * length);
  }
  const Result product = product_of(rounded, weights, Arithmetic::float32, true);
  const auto add_ties = [=, width = weights.shape[0], view = weights.view()](const Stretch& s) {
    for (int64_t i = 0; i < std::ssize(s.value); ++i) {
      for (const Tie& tie : (*ties)[(s.first + i) / width])
        s.slack[i] += tie.step * std::abs(view.at({tie.index, (s.first + i) % width, 0, 0}));
    }
  };
  return {*x.type, product.value.shape, widened(product.work, add_ties)};
}

Results plan_n_bits(const Args& a) {
  a.know_only("K N bits block_size accuracy_level", 6);
  if (a.has(4)) throw NoReference("its input g_idx is not supported");
  const bool rounds_to_int8 = a.arithmetic == Arithmetic::int8_activations;
  const int64_t level = a.integer("accuracy_level", 0);
  if (rounds_to_int8 && (level != 4 || a[0].size() == 0)) return {};
  const int64_t block = a.integer("block_size");
  require_fit(block >= 16 && block <= 1 << 16 && block % 8 == 0);
  const Value weights = block_weights(a, block);
  const Result product =
      rounds_to_int8 ? product_of_int8(a[0], weights, block) : product_of(a[0], weights, a.arithmetic, true);
  Result result = affine(product, {}, a.optional(5), bias_roundings(weights.shape[1]));
  if (level == 2 || level == 3) result.doubt = "its accuracy level allows 16-bit sums, which have no budget here";
  return {result};
}

}  // namespace

std::vector<Arithmetic> product_arithmetic() {
  using enum Arithmetic;
  return {float32, float16_products, float16_sums};
}

double bias_roundings(int64_t terms) {
  return 3 * std::sqrt(static_cast<double>(terms)) + static_cast<double>(terms) / 8 + 1;
}

Result product_of(const Value& a, const Value& b, Arithmetic arithmetic, bool is_b_transposed) {
  require_fit(a.rank() > 0 && b.rank() > 0 && is_integer(a) == is_integer(b));
  is_b_transposed &= b.rank() > 1;
  const int64_t length = a.shape.back();
  const int64_t rows = a.rank() > 1 ? a.shape[a.rank() - 2] : 1;
  const Shape matrix = b.rank() > 1 ? Shape(b.shape.end() - 2, b.shape.end()) : Shape{b.shape[0], 1};
  const int64_t width = matrix[!is_b_transposed];
  require_fit(matrix[is_b_transposed] == length);

  const auto batch_of = [](const Value& x) { return Shape(x.shape.begin(), x.shape.end() - std::min(x.rank(), 2)); };
  const Shape batch = broadcast_shape(batch_of(a), batch_of(b));
  Shape shape = batch;
  if (a.rank() > 1) shape.push_back(rows);
  if (b.rank() > 1) shape.push_back(width);
  if (count_of(shape) == 0 || length == 0) {
    const Value zeros = filled(*a.type, shape, 0);
    return is_integer(a) ? zeros : listed(*a.type, evaluate(zeros));
  }
  const auto for_each_batch = [&](const Value& x, int64_t height, int64_t line) {
    Shape whole = batch;
    whole.append_range(std::span(x.shape).last(std::min(x.rank(), 2)));
    return broadcast(x, whole).reshaped({count_of(batch), height, line});
  };
  const Value left = for_each_batch(a, rows, length);
  const Value right =
      count_of(batch_of(b)) == 1 ? b.reshaped({1, matrix[0], matrix[1]}) : for_each_batch(b, matrix[0], matrix[1]);
  if (is_integer(a)) return integer_product(left, is_b_transposed ? with_last_two_swapped(right) : right, shape);
  require_float32_range(a);
  require_float32_range(b);
  const Tensor weights = is_b_transposed ? right.view() : right.view().permuted({1, 0, 2, 3});
  return {*a.type, shape, keeping(matmul(weights, left.view(), arithmetic), {right})};
}

NodeRules product_rules() {
  using enum Arithmetic;
  return {
      {"MatMul", product_arithmetic(), [](const Args& a) -> Results { return {product_of(a[0], a[1], a.arithmetic)}; }},
      {"Gemm", product_arithmetic(), plan_gemm},
      {"ms.FusedMatMul", product_arithmetic(), plan_fused},
      {"ms.MatMulNBits", {float32, int8_activations, float16_products, float16_sums}, plan_n_bits},
  };
}

}  // namespace opdiff::onnx
