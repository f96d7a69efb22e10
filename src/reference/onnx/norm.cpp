#include "reference/norm.h"

#include <numeric>

#include "reference/onnx/reduction.h"
#include "reference/onnx/rules.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

using enum Arithmetic;
using estimate::product;
using estimate::sum;

double most_cancelled(const Args& a) { return a.arithmetic == ill_conditioned ? INFINITY : most_lost_accuracy; }

// A row's statistics, with the errors of float32 sums.
struct Moments {
  Estimate mean, variance;

  Moments(std::span<const double> row, bool is_centred, double most_cancelled) {
    const auto count = static_cast<double>(row.size());
    const double error = float32_sum_error(std::ssize(row));
    const double mean_square = std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / count;
    if (is_centred)
      mean = {std::reduce(row.begin(), row.end()) / count, (error + division_error) * std::sqrt(mean_square)};
    for (const double x : row) variance.value += (x - mean.value) * (x - mean.value) / count;
    variance.slack = 3 * error * variance.value + mean.slack * mean.slack +
                     std::min(3 * error * mean_square, 2 * most_cancelled * (variance.value + DBL_MIN));
  }

  Estimate inverse_deviation(double epsilon) const {
    return estimate::quotient({1}, root_of(sum(variance, {epsilon})));
  }
};

std::vector<Moments> moments_of(const Args& a, const Tensor& rows, bool is_centred) {
  std::vector<Moments> moments;
  moments.reserve(rows.shape[1]);
  for (int64_t row = 0; row < rows.shape[1]; ++row) moments.emplace_back(rows.row(row), is_centred, most_cancelled(a));
  return moments;
}

Result listed_moments(const Args& a, const Type& type, Shape shape, const std::vector<Moments>& moments,
                      const std::function<Estimate(const Moments&)>& pick) {
  std::vector<Estimate> picked(moments.size());
  std::ranges::transform(moments, picked.begin(), pick);
  // A 16-bit op may pass them through its own type.
  for (Estimate& each : picked) each.slack += step_roundoff(*a[0].type) * std::abs(each.value);
  return listed(type, std::move(shape), picked);
}

// Rows of the dimensions from `axis` on, without scale and bias.
Result standardised(const Args& a, const Type& type, const Value& x, int axis, bool is_centred, double epsilon) {
  require_fit(!is_integer(x));
  const Tensor rows = rows_of(x, axis);
  Work work = is_centred ? layer_norm(rows, epsilon, most_cancelled(a)) : rms_norm(rows, epsilon);
  if (a.arithmetic == half_steps) {
    // The mean and the deviation are rounded too.
    work = widened(work, [=, moments = moments_of(a, rows, is_centred), roundoff = type.roundoff](const Stretch& s) {
      for (int64_t i = 0; i < std::ssize(s.value); ++i) {
        const Moments& row = moments[(s.first + i) / rows.shape[0]];
        s.slack[i] +=
            roundoff * (4 * std::abs(s.value[i]) + std::abs(row.mean.value) * row.inverse_deviation(epsilon).value);
      }
    });
  }
  return {type, x.shape, keeping(work, {x})};
}

Results plan_layer_norm(const Args& a) {
  const Value& x = a[0];
  const bool is_centred = a.op() == "LayerNormalization";
  const int axis = axis_of(a.integer("axis", -1), x.rank());
  const double epsilon = a.real("epsilon", 1e-5F);
  Results results{affine(standardised(a, *x.type, x, axis, is_centred, epsilon), a[1], a.optional(2))};
  if (!is_centred) results[0].value.type = a[1].type;
  if (!a.wants(1) && !a.wants(2)) return results;
  Shape shape = x.shape;
  std::fill(shape.begin() + axis, shape.end(), 1);
  const Type& type = a.type("stash_type", types::f32);
  const std::vector<Moments> moments = moments_of(a, rows_of(x, axis), is_centred);
  if (is_centred) results.push_back(listed_moments(a, type, shape, moments, &Moments::mean));
  results.push_back(
      listed_moments(a, type, shape, moments, [=](const Moments& row) { return row.inverse_deviation(epsilon); }));
  return results;
}

// The norm of a sum that the op itself has made, over the last dimension.
Result norm_of_sum(const Args& a, const Result& total, bool is_centred, double epsilon, const Value& scale,
                   const Value& bias) {
  const Evaluated x = evaluate(total);
  const int axis = axis_of(-1, x.value.rank());
  Result result = standardised(a, *total.value.type, x.value, axis, is_centred, epsilon);
  const Tensor errors = rows_of(x.slack, axis);
  // An error moves its own element, the mean by its share, and the deviation by at most the errors' RMS.
  std::vector<std::pair<double, double>> by_row;
  for (const Moments& row : moments_of(a, rows_of(x.value, axis), is_centred)) {
    const double rms = std::sqrt(Moments(errors.row(std::ssize(by_row)), false, 0).variance.value);
    by_row.emplace_back(row.inverse_deviation(epsilon).value, rms);
  }
  result.work = widened(result.work, [=, own = Broadcast(x.slack, x.slack.shape)](const Stretch& s) {
    for (int64_t i = 0; const double error : own.along(s)) {
      const auto [factor, rms] = by_row[(s.first + i) / errors.shape[0]];
      s.slack[i] += factor * (error + rms * (1 + std::abs(s.value[i])));
      ++i;
    }
  });
  return affine(result, scale, bias);
}

Results plan_skip_norm(const Args& a) {
  const bool is_centred = a.op() == "SkipLayerNormalization";
  std::vector<Value> terms{a[0], a[1]};
  if (const Value bias = a.optional(is_centred ? 4 : 3)) terms.push_back(bias);
  const Result total = plan_as("Sum", terms, float32);
  const Result for_training = Result::unknown("its outputs for training are not supported");
  return {norm_of_sum(a, total, is_centred, a.real("epsilon", 1e-12F), a[2], is_centred ? a.optional(3) : Value()),
          for_training, for_training, total};
}

Results plan_embed_norm(const Args& a) {
  require_fit(a[0].rank() == 2);
  const int64_t length = a[0].shape[1];
  Shape counting(length);
  std::ranges::iota(counting, 0);
  const auto rows = [&](int table, const Value& ids) { return plan_as("Gather", {a[table], ids}, exact).value; };
  std::vector terms{rows(2, a[0]), rows(3, a.has(8) ? a[8] : Value::of_integers(types::i64, {length}, counting))};
  if (a.has(1)) terms.push_back(rows(4, a[1]));
  const Result total = plan_as("Sum", terms, float32);

  Shape lengths(a[0].shape[0]);
  bool is_padded_right = true;
  const Shape mask = a.optional(7).integers();
  for (int64_t i = 0; i < std::ssize(mask); ++i) {
    is_padded_right &= mask[i] == 0 || (mask[i] == 1 && lengths.at(i / length) == i % length);
    lengths.at(i / length) += mask[i] == 1;
  }
  Result index = Value::of_integers(types::i32, {a[0].shape[0]}, lengths);
  if (!is_padded_right) index.doubt = "backends differ on a mask whose zeros are not all at the end";
  return {norm_of_sum(a, total, true, a.real("epsilon", 1e-12F), a[5], a.optional(6)), index, total};
}

// InstanceNormalization has a group for each channel.
Results plan_group_norm(const Args& a) {
  const Value& x = a[0];
  const int64_t channels = x.shape.at(1);
  const int64_t groups = a.integer("num_groups", channels);
  require_fit(groups > 0 && channels % groups == 0);
  const Value grouped = x.reshaped({x.shape[0], groups, channels / groups * extent_of(x.shape, 2)});
  Result result = standardised(a, *x.type, grouped, 2, true, a.real("epsilon", 1e-5F));
  // Before opset 21 the scale and the bias are by group.
  if (a[1].size() == channels) result.value.shape = x.shape;
  result = affine(result, by_channel(a[1], result.value.rank()), by_channel(a[2], result.value.rank()));
  result.value.shape = x.shape;
  return {result};
}

Results plan_batch_norm(const Args& a) {
  const Value& x = a[0];
  require_fit(x.rank() > 0 && !is_integer(x));
  const bool is_training = a.flag("training_mode");
  if (!is_training && a.wants(1)) throw NoReference("training before opset 14 is not supported");
  const auto channels = static_cast<size_t>(a.flag("spatial", true) ? extent_of(x.shape, 1, 2) : extent_of(x.shape, 1));
  const double epsilon = a.real("epsilon", 1e-5F);
  std::array<std::vector<double>, 4> given;
  for (int i = 0; i < 4; ++i) require_fit((given[i] = a[i + 1].values()).size() == channels);
  const auto& [scales, biases, means, variances] = given;

  std::vector<Moments> moments;
  if (is_training) {
    Shape axes = order_with_last(axis_of(1, x.rank()), x.rank());
    axes.pop_back();
    moments = moments_of(a, rows_of(reduced(x, axes, false).rows, 1), true);
  }
  // Backends fold it all into x * factor + offset, so the mean's share is rounded by itself.
  const double roundoff = 2 * step_roundoff(*x.type);
  std::vector<std::array<Estimate, 2>> lines;
  std::array<std::vector<Estimate>, 2> running;
  const double momentum = a.real("momentum", 0.9F);
  for (size_t c = 0; c < channels; ++c) {
    const Estimate mean = is_training ? moments[c].mean : Estimate{means[c]};
    const Estimate variance = is_training ? moments[c].variance : Estimate{variances[c]};
    Estimate factor = estimate::quotient({scales[c]}, root_of(sum(variance, {epsilon})));
    factor.slack += roundoff * std::abs(factor.value);
    lines.push_back({factor, estimate::difference({biases[c], roundoff * std::abs(biases[c])}, product(mean, factor))});
    for (int k = 0; k < 2 && is_training; ++k)
      running[k].push_back(sum(product({given[2 + k][c]}, {momentum}),
                               product(k == 0 ? mean : variance, estimate::difference({1}, {momentum}))));
  }
  const int64_t plane = extent_of(x.shape, 1) / std::max<int64_t>(std::ssize(lines), 1);
  const auto fill = [=, view = x.view()](const Stretch& s) {
    view.read_flat(s.first, s.value);
    for (int64_t i = 0, count = std::ssize(s.value); i < count;) {
      const auto [factor, offset] = lines[(s.first + i) / plane % channels];
      for (const int64_t end = std::min(count, i + plane - (s.first + i) % plane); i < end; ++i) {
        s.slack[i] = factor.slack * std::abs(s.value[i]) + offset.slack;
        s.value[i] = s.value[i] * factor.value + offset.value;
      }
    }
  };
  Results results{{*x.type, x.shape, by_stretches(x.size(), fill)}};
  for (int k = 0; k < 2 && is_training; ++k) results.push_back(listed(*a[3].type, a[3].shape, running[k]));
  return results;
}

Results plan_lp_norm(const Args& a) {
  const int64_t p = a.integer("p", 2);
  if (p != 1 && p != 2) throw unknown_mode("p=" + std::to_string(p));
  const Evaluated norms = evaluate(
      plan_as(p == 1 ? "ReduceL1" : "ReduceL2", {a[0]}, a.arithmetic, {{"axes", Shape{a.integer("axis", -1)}}}));
  const Value& x = a[0];
  const auto fill = [=, size = Broadcast(norms.value, x.shape),
                     error = Broadcast(norms.slack, x.shape)](const Stretch& s) {
    x.view().read_flat(s.first, s.value);
    error.read(s.first, s.slack);
    for (size_t i = 0; const double norm : size.along(s)) {
      const Estimate result =
          norm == 0 ? Estimate{} : estimate::quotient({s.value[i]}, {norm, s.slack[i] + step_roundoff(*x.type) * norm});
      s.value[i] = result.value;
      s.slack[i++] = result.slack;
    }
  };
  return {{*x.type, x.shape, by_stretches(x.size(), fill)}};
}

Results plan_local_response(const Args& a) {
  const Value& x = a[0];
  const int64_t size = a.integer("size");
  require_fit(size > 0 && size < most_elements && x.rank() >= 2);
  const double weight = a.real("alpha", 1e-4F) / static_cast<double>(size);
  const double beta = a.real("beta", 0.75F);
  const double bias = a.real("bias", 1);
  const int64_t plane = extent_of(x.shape, 2);
  const int64_t channels = x.shape[1];
  const std::vector<double> values = x.values();
  std::vector<Estimate> results;
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t channel = i / plane % channels;
    double squares = 0;
    double passed = 0;  // A sliding sum keeps the rounding errors of the channels that it has left.
    for (int64_t c = 0; c < std::min(channels, channel + size / 2 + 1); ++c) {
      const double square = std::pow(values[i + (c - channel) * plane], 2);
      passed += square;
      if (c >= channel - (size - 1) / 2) squares += square;
    }
    const double base = bias + weight * squares;
    const double base_error = float32_ulp * (static_cast<double>(2 * channel + size) * std::abs(bias) +
                                             static_cast<double>(2 * size + 4) * std::abs(weight) * passed);
    const double value = values[i] / std::pow(base, beta);
    results.push_back(
        {value, std::abs(value) * (std::abs(beta) * base_error / base + 2 * float32_exp_error(beta * std::log(base)) +
                                   2 * step_roundoff(*x.type))});
  }
  return {listed(*x.type, x.shape, results)};
}

}  // namespace

NodeRules norm_rules() {
  const std::vector centred{float32, half_steps, ill_conditioned};
  const std::vector plain{float32, half_steps};
  return {
      {"LayerNormalization", centred, plan_layer_norm},
      {"RMSNormalization SimplifiedLayerNormalization", plain, plan_layer_norm},
      {"ms.SkipLayerNormalization", centred, plan_skip_norm},
      {"ms.SkipSimplifiedLayerNormalization", plain, plan_skip_norm},
      {"ms.EmbedLayerNormalization", centred, plan_embed_norm},
      {"InstanceNormalization GroupNormalization", centred, plan_group_norm},
      {"BatchNormalization", {float32}, plan_batch_norm},
      {"LpNormalization", plain, plan_lp_norm},
      {"LRN", {float32}, plan_local_response},
  };
}

}  // namespace opdiff::onnx
