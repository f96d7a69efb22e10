// Fourier transforms, by their definition.
#include <bit>
#include <complex>
#include <numbers>

#include "reference/onnx/rules.h"
#include "reference/onnx/steps.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

using Complex = std::complex<double>;

struct Transform {
  int64_t length = 0;  // Shorter signals are padded with zeros, and longer ones are cut.
  bool is_inverse = false;
  bool is_one_sided = false;
  std::vector<double> window;  // Empty means ones.

  bool makes_reals() const { return is_inverse && is_one_sided; }
  int64_t bins() const { return is_one_sided && !is_inverse ? length / 2 + 1 : length; }
};

// `signals` is [..., samples, 1 or 2], and the result is [..., bins, 2 or 1].
Result transformed(const Value& signals, const Transform& transform) {
  const int64_t length = transform.length;
  const int64_t parts = signals.shape.back();
  const int64_t samples = signals.shape[signals.rank() - 2];
  require_fit(length > 0 && length < 1 << 28 && (parts == 1 || parts == 2));
  Shape shape = signals.shape;
  shape[shape.size() - 2] = transform.bins();
  shape.back() = transform.makes_reals() ? 1 : 2;
  std::vector<Complex> turns;
  turns.reserve(length);
  for (int64_t k = 0; k < length; ++k)
    turns.push_back(std::polar(1.0, (transform.is_inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(k) /
                                        static_cast<double>(length)));

  const Tensor rows = rows_of(signals, signals.rank() - 2);
  const auto fill = [=, width = shape.back()](const Row& row) {
    const std::vector<double> numbers = rows.row(row.i1);
    std::vector<Complex> x(length);
    for (int64_t n = 0; n < std::min(samples, transform.makes_reals() ? length / 2 + 1 : length); ++n) {
      x[n] = Complex(numbers[n * parts], parts == 2 ? numbers[n * 2 + 1] : 0) *
             (transform.window.empty() ? 1 : transform.window[n]);
      if (transform.makes_reals() && n > 0 && 2 * n < length) x[length - n] = std::conj(x[n]);
    }
    double magnitude = 0;
    for (const Complex& sample : x) magnitude += std::abs(sample);
    const double scale = transform.is_inverse ? 1 / static_cast<double>(length) : 1;
    // A sample passes through a butterfly, with its rounded factor, at each of the stages.
    std::ranges::fill(row.slack,
                      scale * magnitude * (4 * float32_ulp * (1 + std::log2(length)) + step_roundoff(*rows.type)));
    for (int64_t k = 0; k < transform.bins(); ++k) {
      Complex sum;
      for (int64_t n = 0, turn = 0; n < length; ++n, turn += turn + k < length ? k : k - length)
        sum += x[n] * turns[turn];
      row.value[k * width] = scale * sum.real();
      if (width == 2) row.value[k * 2 + 1] = scale * sum.imag();
    }
  };
  Result result{*signals.type, shape,
                keeping(by_rows({transform.bins() * shape.back(), rows.shape[1], 1, 1}, fill, length), {signals})};
  if (!std::has_single_bit(static_cast<uint64_t>(length)))
    result.doubt = "the chirps of Bluestein's method, for a length that is no power of 2, have no budget";
  return result;
}

Results plan_dft(const Args& a) {
  const int rank = a[0].rank();
  const int axis = axis_of(a.opset() < 20 ? a.integer("axis", 1) : a.has(2) ? a.index(2) : -2, rank);
  require_fit(axis < rank - 1);
  Shape order = order_with_last(axis, rank - 1);
  order.push_back(rank - 1);
  Transform transform{0, a.flag("inverse"), a.flag("onesided")};
  transform.length = a.has(1) ? a.index(1) : transform.makes_reals() ? 2 * (a[0].shape[axis] - 1) : a[0].shape[axis];
  const Result spectra = transformed(transposed(a[0], order), transform);
  Result result = transposed(spectra, inverse_order(order));
  result.doubt = spectra.doubt;
  return {result};
}

Results plan_stft(const Args& a) {
  const Value x = a[0].rank() == 2 ? a[0].reshaped({a[0].shape[0], a[0].shape[1], 1}) : a[0];
  const int64_t step = a.index(1);
  const Transform transform{a.has(3) ? a.index(3) : a[2].size(), false, a.flag("onesided", true),
                            a.optional(2).values()};
  require_fit(x.rank() == 3 && step > 0 && transform.length <= x.shape[1] &&
              (!a.has(2) || a[2].size() == transform.length));
  const int64_t parts = x.shape[2];
  const Shape frames{x.shape[0], (x.shape[1] - transform.length) / step + 1, transform.length, parts};
  return {transformed(strided_copy(x, frames, {x.shape[1] * parts, std::min(step, x.shape[1]) * parts, parts, 1}),
                      transform)};
}

}  // namespace

NodeRules spectrum_rules() {
  return {
      {"DFT", {Arithmetic::float32}, plan_dft},
      {"STFT", {Arithmetic::float32}, plan_stft},
  };
}

}  // namespace opdiff::onnx
