#include "reference/onnx/steps.h"

#include <cstring>
#include <mutex>
#include <numeric>
#include <utility>

#include "base/parallel.h"
#include "tensor/arrange.h"
#include "tensor/bytes.h"

namespace opdiff::onnx {
namespace {

constexpr double sigmas_as_slack = 7;

// Stands between a kernel and the sink of its user.
class Relay final : public Sink {
 public:
  using Step = std::function<void(const Stretch&, std::span<double> noise)>;

  Relay(Sink& next, const Step& step, const Tensor* screened) : next_(next), step_(step), screened_(screened) {}

  const Tensor* output_to_screen() const override { return screened_; }
  void vouch(int64_t count) override { next_.vouch(count); }

  void put(const Expected& expected) override {
    value_.assign_range(expected.value);
    slack_.assign_range(expected.slack);
    slack_.resize(value_.size());
    noise_.assign_range(expected.noise);
    step_({expected.first, value_, slack_}, noise_);
    next_.put({expected.first, value_, slack_, noise_});
  }

 private:
  Sink& next_;
  const Step& step_;
  const Tensor* screened_;
  std::vector<double> value_, slack_, noise_;
};

// `undo` turns the op's output into what the kernel alone should have given, or into null.
Work relayed(Work work, Relay::Step step, std::function<const Tensor*(const Tensor&)> undo) {
  if (!work) return work;
  work.run = [run = std::move(work.run), step = std::move(step), undo = std::move(undo)](int64_t part, Sink& sink) {
    const Tensor* output = undo ? sink.output_to_screen() : nullptr;
    Relay relay(sink, step, output != nullptr ? undo(*output) : nullptr);
    run(part, relay);
  };
  return work;
}

double* doubles_of(const Value& value) { return reinterpret_cast<double*>(value.mutable_data()); }

}  // namespace

double step_roundoff(const Type& type) { return is_half(type) ? type.roundoff : float32_ulp; }

Broadcast::Broadcast(Value value, const Shape& shape) : value_(std::move(value)), extents_{1}, strides_{0} {
  const Shape strides = broadcast_strides(value_.shape, shape);
  for (size_t d = shape.size(); d-- > 0;) {
    if (shape[d] == 1) continue;
    if (extents_.back() == 1) {
      strides_.back() = strides[d];
    } else if (strides[d] != strides_.back() * extents_.back()) {
      extents_.push_back(1);
      strides_.push_back(strides[d]);
    }
    extents_.back() *= shape[d];
  }
}

void Broadcast::read(int64_t first, std::span<double> values) const {
  const Tensor flat = Tensor::packed(*value_.type, {value_.size(), 1, 1, 1}, value_.data);
  while (!values.empty()) {
    int64_t source = 0;
    for (int64_t rest = first, d = 0; d < std::ssize(extents_); rest /= extents_[d++])
      source += rest % extents_[d] * strides_[d];
    const std::span<double> run = values.first(std::min(extents_[0] - first % extents_[0], std::ssize(values)));
    if (strides_[0] == 0) {
      std::ranges::fill(run, flat.at({source, 0, 0, 0}));
    } else {
      flat.read({source, 0, 0, 0}, run);
    }
    values = values.subspan(run.size());
    first += std::ssize(run);
  }
}

std::vector<double> Broadcast::along(const Stretch& stretch) const {
  std::vector<double> values(stretch.value.size());
  read(stretch.first, values);
  return values;
}

Value by_channel(const Value& numbers, int rank) {
  if (!numbers) return {};
  Shape shape(std::max(rank - 1, 1), 1);
  shape[0] = numbers.size();
  return numbers.reshaped(shape);
}

Tensor rows_of(const Value& x, int axis) {
  return Tensor::packed(*x.type, {extent_of(x.shape, axis), extent_of(x.shape, 0, axis), 1, 1}, x.data);
}

Shape order_with_last(int axis, int rank) {
  Shape order(rank);
  std::ranges::iota(order, 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

Shape inverse_order(const Shape& order) {
  Shape inverse(order.size());
  for (int64_t d = 0; d < std::ssize(order); ++d) inverse[order[d]] = d;
  return inverse;
}

Work keeping(Work work, std::vector<Value> values) {
  if (work)
    work.run = [run = std::move(work.run), kept = std::move(values)](int64_t part, Sink& sink) { run(part, sink); };
  return work;
}

Work then(Work work, std::function<void(const Stretch&)> step) {
  const auto without_noise = [step = std::move(step)](const Stretch& stretch, std::span<double> noise) {
    for (size_t i = 0; i < noise.size(); ++i) stretch.slack[i] += sigmas_as_slack * std::exchange(noise[i], 0);
    step(stretch);
  };
  return relayed(std::move(work), without_noise, nullptr);
}

Work widened(Work work, std::function<void(const Stretch&)> step) {
  return relayed(
      std::move(work), [step = std::move(step)](const Stretch& stretch, std::span<double>) { step(stretch); },
      [](const Tensor& output) { return &output; });
}

Result affine(Result x, const Value& factor, const Value& addend, double roundings) {
  if (!factor && !addend) return x;
  const Broadcast factors(factor ? factor : scalar_of(1), x.value.shape);
  const Broadcast addends(addend ? addend : scalar_of(0), x.value.shape);
  const double roundoff = step_roundoff(*x.value.type);
  const double product_error = roundoff * (factor ? 2 : 1);
  const double addend_error = roundoff + roundings * float32_roundoff;
  const auto step = [=](const Stretch& s, std::span<double> noise) {
    const std::vector<double> a = factors.along(s);
    const std::vector<double> b = addends.along(s);
    for (size_t i = 0; i < a.size(); ++i) {
      const double product = s.value[i] * a[i];
      s.value[i] = product + b[i];
      s.slack[i] = s.slack[i] * std::abs(a[i]) + product_error * std::abs(product) + addend_error * std::abs(b[i]);
    }
    for (size_t i = 0; i < noise.size(); ++i) noise[i] *= std::abs(a[i]);
  };

  // Only a product, which gives `roundings`, has a checksum to use it.
  if (roundings == 0) return {*x.value.type, x.value.shape, relayed(std::move(x.work), step, nullptr)};
  struct Undone {
    std::once_flag once;
    Value value;
    Tensor view;
  };
  const auto undo = [=, undone = std::make_shared<Undone>()](const Tensor& output) {
    std::call_once(undone->once, [&] {
      undone->value = Value::uninitialised(types::f32, {output.size()});
      undone->view = Tensor::packed(types::f32, output.shape, undone->value.data);
      std::vector<double> values;
      for (int64_t first = 0; first < output.size(); first += std::ssize(values)) {
        values.resize(std::min<int64_t>(2048, output.size() - first));
        output.read_flat(first, values);
        const std::vector<double> a = factors.along({first, values});
        const std::vector<double> b = addends.along({first, values});
        for (size_t i = 0; i < a.size(); ++i) values[i] = (values[i] - b[i]) / a[i];
        encode_packed(types::f32, values, undone->value.mutable_data() + first * sizeof(float));
      }
    });
    return &undone->view;
  };
  return {*x.value.type, x.value.shape, relayed(std::move(x.work), step, undo)};
}

Evaluated evaluate(const Result& result) {
  const Shape& shape = result.value.shape;
  if (!result.work) return {Value::of(types::f64, shape, result.value.values()), filled(types::f64, shape, 0)};
  struct Collector final : Sink {
    void put(const Expected& expected) override {
      require_fit(expected.first >= 0 && expected.first + std::ssize(expected.value) <= whole.value.size());
      std::ranges::copy(expected.value, doubles_of(whole.value) + expected.first);
      double* slack = doubles_of(whole.slack) + expected.first;
      std::ranges::copy(expected.slack, slack);
      for (const double noise : expected.noise) *slack++ += sigmas_as_slack * noise;
    }
    Evaluated whole;
  } collector;
  collector.whole = {Value::uninitialised(types::f64, shape), filled(types::f64, shape, 0)};
  if (count_of(shape) > 0)
    parallel_for(result.work.parts, [&](int64_t part, int) { result.work.run(part, collector); });
  return collector.whole;
}

Result listed(const Type& type, const Evaluated& evaluated) {
  return {type, evaluated.value.shape, by_stretches(evaluated.value.size(), [=](const Stretch& stretch) {
            evaluated.value.view().read_flat(stretch.first, stretch.value);
            evaluated.slack.view().read_flat(stretch.first, stretch.slack);
          })};
}

Result listed(const Type& type, Shape shape, std::span<const Estimate> estimates) {
  require_fit(count_of(shape) == std::ssize(estimates));
  const Evaluated whole{Value::uninitialised(types::f64, shape), Value::uninitialised(types::f64, std::move(shape))};
  std::ranges::transform(estimates, doubles_of(whole.value), &Estimate::value);
  std::ranges::transform(estimates, doubles_of(whole.slack), &Estimate::slack);
  return listed(type, whole);
}

Result transposed(const Result& result, const Shape& order) {
  if (std::ranges::is_sorted(order)) return result;
  if (!result.work) return transposed(result.value, order);
  const Evaluated whole = evaluate(result);
  return listed(*result.value.type, {transposed(whole.value, order), transposed(whole.slack, order)});
}

Value scalar_of(double value, const Type& type) { return Value::of(type, {}, std::span(&value, 1)); }

Value filled(const Type& type, const Shape& shape, double value) { return broadcast(scalar_of(value, type), shape); }

void require_float32_range(const Value& x) {
  if (x.type != &types::f64) return;
  for (const double value : x.values()) {
    if (std::isfinite(value) && value != 0 && (std::abs(value) > FLT_MAX || std::abs(value) < FLT_MIN))
      throw NoReference("its float64 inputs lie outside float32's range");
  }
}

std::vector<long double> keys_of(const Value& x) {
  static_assert(std::numeric_limits<long double>::digits >= 64);
  if (x.type != &types::i64 && x.type != &types::u64) return {std::from_range, x.values()};
  std::vector<long double> keys(std::from_range, x.integers());
  for (long double& key : keys) key += x.type->is_unsigned && key < 0 ? 0x1p64L : 0;
  return keys;
}

Value picked(const Value& x, Shape shape, std::span<const int64_t> places) {
  Value result = Value::uninitialised(*x.type, std::move(shape));
  if (result.size() == 0) return result;
  require_fit(!places.empty() && result.size() % std::ssize(places) == 0);
  const int64_t run = result.size() / std::ssize(places);
  const int64_t width = x.type->block_bytes;
  const int64_t last = x.size() - run;
  for (std::byte* to = result.mutable_data(); const int64_t place : places) {
    require_fit(place >= 0 && place <= last);
    to = std::copy_n(x.data + place * width, run * width, to);
  }
  return result;
}

bool advance(Shape& index, const Shape& shape) {
  for (size_t d = index.size(); d-- > 0; index[d] = 0) {
    if (++index[d] < shape[d]) return true;
  }
  return false;
}

}  // namespace opdiff::onnx
