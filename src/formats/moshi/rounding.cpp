#include "formats/moshi/rounding.h"

#include <algorithm>
#include <cmath>
#include <format>

namespace opdiff::moshi {
namespace {

// A value such as 1e-05 or 0.125 is taken for what the program wrote. So is a count.
bool is_round(float value) {
  return (value == std::floor(value) && std::abs(value) < 1e5) ||
         std::strtof(std::format("{:.3g}", value).c_str(), nullptr) == value;
}

// How far the true value may be: half a unit in the sixth digit, and the rounding to float32.
double doubt(double printed) {
  const double size = std::abs(printed) * (1 + 2 * types::f32.roundoff);
  return 5e-6 * std::pow(10, std::floor(std::log10(size))) + 2 * types::f32.roundoff * size;
}

void set_factor(Op& op, double fitted) {
  if (!std::isfinite(fitted)) return;
  const double printed = op.real_param(0);
  const double factor = std::clamp(fitted, printed - doubt(printed), printed + doubt(printed));
  op.params[0] = std::bit_cast<int32_t>(static_cast<float>(factor));
}

template <typename Visit>
void for_each_row(const Tensor& tensor, Visit visit) {
  for (int64_t first = 0; first < tensor.size(); first += tensor.shape[0]) visit(position(tensor.shape, first));
}

std::vector<double> row_at(const Tensor& tensor, const Dims& at) {
  return tensor.row(at[1], at[2] % tensor.shape[2], at[3] % tensor.shape[3]);
}

// The mean ratio of output to input. Wrong elements are left out, so that they do not make the others look wrong.
double fit_scale(const Op& op) {
  const double printed = op.real_param(0);
  const double reach = 2 * doubt(printed);
  double sum = 0;
  double count = 0;
  for_each_row(op.output, [&](const Dims& at) {
    const std::vector<double> x = row_at(op.inputs[0], at);
    const std::vector<double> y = row_at(op.output, at);
    for (size_t i = 0; i < x.size(); ++i) {
      const double deviation = y[i] / x[i] - printed;
      if (std::abs(y[i]) < types::f32.smallest_normal || !(std::abs(deviation) <= reach)) continue;
      sum += deviation;
      ++count;
    }
  });
  return printed + sum / count;
}

// Within a row, log(output) - mask is a line in the input, and the scale is its slope. Large logits have large
// rounding errors, so they weigh less.
double fit_soft_max(const Op& op) {
  const double printed = op.real_param(0);
  double covariance = 0;
  double variance = 0;
  for_each_row(op.output, [&](const Dims& at) {
    const std::vector<double> x = row_at(op.inputs[0], at);
    const std::vector<double> p = row_at(op.output, at);
    const std::vector<double> mask = op.inputs[1] ? row_at(op.inputs[1], at) : std::vector<double>(x.size());
    double weights = 0;
    double mean_x = 0;
    double mean_y = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const double y = std::log(p[i]) - mask[i] - printed * x[i];
      if (p[i] < 1e-30 || !std::isfinite(y)) continue;
      const double weight = std::pow(4 + std::abs(printed * x[i]) + std::abs(mask[i]) + std::abs(std::log(p[i])), -2);
      weights += weight;
      const double step = x[i] - mean_x;
      mean_x += step * (weight / weights);
      mean_y += (y - mean_y) * (weight / weights);
      covariance += weight * step * (y - mean_y);
      variance += weight * step * (x[i] - mean_x);
    }
  });
  return printed + covariance / variance;
}

// Whether epsilon's lost digits move every row's result by less than one roundoff.
bool dwarfs_epsilon(const Op& op) {
  bool dwarfs = true;
  for_each_row(op.output, [&](const Dims& at) {
    const std::vector<double> x = row_at(op.inputs[0], at);
    const auto count = static_cast<double>(x.size());
    const double centre = op.op == "NORM" ? std::ranges::fold_left(x, 0.0, std::plus()) / count : 0;
    double variance = 0;
    for (const double value : x) variance += (value - centre) * (value - centre) / count;
    dwarfs &= doubt(op.real_param(0)) < 2 * types::f32.roundoff * variance;
  });
  return dwarfs;
}

}  // namespace

bool recover_parameters(Op& op) {
  const float first = op.real_param(0);
  if (op.op == "ARANGE") return is_round(first) && is_round(op.real_param(2));
  if (op.op == "SOFT_MAX" && op.real_param(1) > 0) return is_round(first) && is_round(op.real_param(1));
  if (!std::isnormal(first) || !op.output.type->is_readable()) return true;
  if (op.op == "NORM" || op.op == "RMS_NORM") return is_round(first) || dwarfs_epsilon(op);
  if (op.op == "SCALE") set_factor(op, fit_scale(op));
  if (op.op == "SOFT_MAX" && first != 1) set_factor(op, fit_soft_max(op));
  return true;
}

}  // namespace opdiff::moshi
