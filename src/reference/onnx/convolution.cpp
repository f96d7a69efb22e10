// Ops that slide a window: convolution and pooling.
#include "reference/convolution.h"

#include "base/parallel.h"
#include "reference/onnx/product.h"
#include "reference/onnx/reduction.h"
#include "reference/onnx/rules.h"
#include "reference/pooling.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

// A window by ONNX's attributes. The lists are in ONNX's order.
struct Geometry {
  std::vector<Axis> axes;
  Shape far_padding;
  bool is_transposed = false;
  std::string doubt;

  Window window() const {
    std::array<Axis, 3> reversed;
    std::ranges::reverse_copy(axes, reversed.begin());
    return Window(reversed, is_transposed);
  }
  Shape shape(Shape leading) const {
    for (const Axis& axis : axes) leading.push_back(axis.output);
    return leading;
  }
};

Geometry geometry_of(const Args& a, std::span<const int64_t> inputs, const Shape& taps, bool is_transposed = false) {
  const size_t rank = inputs.size();
  if (rank == 0 || rank > 3) throw NoReference("only windows of 1 to 3 dimensions are supported");
  const std::string mode = a.text("auto_pad", "NOTSET");
  const bool is_same = mode == "SAME_UPPER" || mode == "SAME_LOWER";
  if (!is_same && mode != "NOTSET" && mode != "VALID") throw unknown_mode(mode);
  const Shape strides = a.integers("strides", Shape(rank, 1));
  const Shape dilations = a.integers("dilations", Shape(rank, 1));
  const Shape pads = mode == "NOTSET" ? a.integers("pads", Shape(2 * rank)) : Shape(2 * rank);
  const Shape extra = a.integers("output_padding", Shape(rank));
  const Shape wanted = a.integers("output_shape");
  for (const Shape* list : {&taps, &strides, &dilations, &pads, &extra, &wanted})
    require_fit(std::ranges::all_of(*list, [](int64_t number) { return number >= 0 && number < 1 << 30; }));
  require_fit(taps.size() == rank && pads.size() == 2 * rank);

  Geometry geometry{.is_transposed = is_transposed};
  for (size_t d = 0; d < rank; ++d) {
    Axis axis{inputs[d], 0, taps[d], strides.at(d), pads[d], dilations.at(d)};
    require_fit(axis.stride > 0 && axis.taps > 0 && axis.dilation > 0 && axis.input < 1 << 30);
    const int64_t span = (axis.taps - 1) * axis.dilation + 1;
    int64_t total = pads[d] + pads[d + rank];
    if (is_transposed) {
      const int64_t full = (axis.input - 1) * axis.stride + span + extra.at(d);
      axis.output = !wanted.empty() ? wanted.at(wanted.size() - rank + d)
                    : is_same       ? axis.input * axis.stride
                                    : full - total;
      total = std::max<int64_t>(full - axis.output, 0);
      if (is_same || !wanted.empty()) axis.padding = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
      if ((is_same || !wanted.empty()) && (full < axis.output || (a.opset() < 11 && total % 2 == 1)))
        geometry.doubt = "the standard is unclear about its padding";
    } else if (is_same) {
      axis.output = divide_up(axis.input, axis.stride);
      total = (axis.output - 1) * axis.stride + span - axis.input;
      if (total < -1) geometry.doubt = "backends differ where SAME needs a negative padding";
      total = std::max<int64_t>(total, 0);
      axis.padding = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    } else {
      const int64_t room = axis.input + total - span;
      const bool rounds_up = a.flag("ceil_mode");
      require_fit(room >= 0 || (rounds_up && room > -axis.stride));
      axis.output = 1 + (rounds_up ? divide_up(room, axis.stride) : room / axis.stride);
      if (rounds_up && (axis.output - 1) * axis.stride >= axis.input + axis.padding) {
        --axis.output;
        if (a.opset() < 22)
          geometry.doubt = "before opset 22, backends differ on a last window that starts in the padding";
      }
      if (rounds_up && mode == "VALID" && room % axis.stride != 0)
        geometry.doubt = "the standard is unclear about ceil_mode with VALID";
    }
    geometry.axes.push_back(axis);
    geometry.far_padding.push_back(total - axis.padding);
  }
  return geometry;
}

std::span<const int64_t> spatial(const Value& x) {
  require_fit(x.rank() > 2);
  return std::span(x.shape).subspan(2);
}

Results plan_convolution(const Args& a) {
  const Result sums = convolution_of(a, a[0], a[1]);
  const int64_t terms = a[1].size() / std::max<int64_t>(sums.value.shape[1], 1);
  Result result = affine(sums, {}, by_channel(a.optional(2), a[0].rank()), bias_roundings(terms));
  result.doubt = sums.doubt;
  return {result};
}

// The pooling kernel holds its input as float32.
Work pooled(const Value& x, const Geometry& geometry, Pooling pooling, const Shape& shape) {
  if (count_of(shape) == 0) return by_stretches(0, {});
  require_float32_range(x);
  Work work = pool(x.view(), geometry.window(), pooling, count_of(shape));
  if (x.type != &types::f64 || pooling != Pooling::maximum) return work;
  return widened(work, [](const Stretch& s) {
    for (size_t i = 0; i < s.value.size(); ++i)
      s.slack[i] = std::max(s.slack[i], float32_roundoff * std::abs(s.value[i]));
  });
}

// The kernel leaves open a window that holds only -Inf. Here it must give that or the type's lowest number.
Work only_lowest_open(const Work& maxima, const Value& claimed) {
  if (!claimed || is_integer(claimed)) return maxima;
  const double lowest = -std::min(claimed.type->largest, types::f32.largest);
  return widened(maxima, [=](const Stretch& s) {
    for (int64_t i = 0; i < std::ssize(s.value); ++i) {
      if (s.slack[i] == any_value && !(claimed.view().at({s.first + i, 0, 0, 0}) <= lowest)) s.slack[i] = 0;
    }
  });
}

// The flat place of each window's maximum. Where there are several, the backend may name any.
Value places_of_maxima(const Args& a, const Geometry& geometry, const Shape& shape) {
  Shape places(count_of(shape));
  if (places.empty()) return Value::uninitialised(types::i64, shape);
  const Window window = geometry.window();
  const std::vector<double> values = a[0].values();
  const Shape claimed = a.claimed(1, types::i64, shape).integers();
  const bool is_column_major = a.flag("storage_order");
  const auto number_of = [&](int64_t source) {
    if (!is_column_major) return source;
    int64_t number = 0;
    for (auto axis = geometry.axes.rbegin(); axis != geometry.axes.rend(); source /= axis++->input)
      number = number * axis->input + source % axis->input;
    return number;
  };
  for (int64_t position = 0; position < window.positions(); ++position) {
    const Shape sources = window.sources(position, 1);
    for (int64_t i = position, start = 0; i < std::ssize(places); i += window.positions(), start += window.inputs()) {
      int64_t best = Window::outside;
      for (const int64_t source : sources) {
        if (source == Window::outside) continue;
        const bool is_claimed = !claimed.empty() && claimed[i] == start + number_of(source);
        const double lead = best == Window::outside ? 1 : values[start + source] - values[start + best];
        if (lead > 0 || (!(lead < 0) && is_claimed)) best = source;
      }
      places[i] = start + number_of(best);
    }
  }
  return Value::of_integers(types::i64, shape, places);
}

// Taps beyond the padding, which ceil_mode can reach, do not count. This makes up for a mean that counted them.
Value overhang_factors(const Geometry& geometry) {
  const Shape shape = geometry.shape({});
  std::vector<double> factors(count_of(shape), 1);
  Shape at(shape.size());
  for (double& factor : factors) {
    for (size_t d = 0; d < at.size(); ++d) {
      const Axis& axis = geometry.axes[d];
      const int64_t room = axis.padding + axis.input + geometry.far_padding[d] - at[d] * axis.stride;
      factor *=
          static_cast<double>(axis.taps) / static_cast<double>(std::min(axis.taps, divide_up(room, axis.dilation)));
    }
    advance(at, shape);
  }
  return std::ranges::count(factors, 1) == std::ssize(factors) ? Value() : Value::of(types::f64, shape, factors);
}

Work lp_pooled(const Args& a, const Geometry& geometry, const Shape& shape) {
  const auto p = static_cast<double>(a.integer("p", 2));
  std::vector<double> powers = a[0].values();
  for (double& value : powers) value = std::pow(std::abs(value), p);
  const Work means = pooled(Value::of(types::f64, a[0].shape, powers), geometry, Pooling::mean_with_padding, shape);
  const auto taps = static_cast<double>(count_of(a.integers("kernel_shape")));
  return then(means, [=](const Stretch& s) {
    for (size_t i = 0; i < s.value.size(); ++i) {
      if (s.value[i] == 0) continue;
      const double relative = s.slack[i] / s.value[i] / p + 2 * float32_exp_error(std::log(s.value[i] * taps));
      s.value[i] = std::pow(s.value[i] * taps, 1 / p);
      s.slack[i] = relative * s.value[i];
    }
  });
}

Results plan_pool(const Args& a) {
  const Value& x = a[0];
  const Geometry geometry = geometry_of(a, spatial(x), a.integers("kernel_shape"));
  const Shape shape = geometry.shape({x.shape[0], x.shape[1]});
  Results results;
  if (a.op() == "MaxPool") {
    results = {
        {*x.type, shape, only_lowest_open(pooled(x, geometry, Pooling::maximum, shape), a.claimed(0, *x.type, shape))}};
    if (a.wants(1)) results.emplace_back(places_of_maxima(a, geometry, shape));
  } else if (a.op() == "LpPool") {
    results = {{*x.type, shape, lp_pooled(a, geometry, shape)}};
  } else {
    const bool counts_padding = a.flag("count_include_pad");
    const Work means =
        pooled(x, geometry, counts_padding ? Pooling::mean_with_padding : Pooling::mean_without_padding, shape);
    results = {affine({*x.type, shape, means}, counts_padding ? overhang_factors(geometry) : Value(), {})};
  }
  for (Result& result : results) result.doubt = geometry.doubt;
  return results;
}

Results plan_unpool(const Args& a) {
  const Value& x = a[0];
  const Shape inferred = geometry_of(a, spatial(x), a.integers("kernel_shape"), true).shape({x.shape[0], x.shape[1]});
  const Value zeros = filled(*x.type, {count_of(inferred)}, 0);
  Value result =
      plan_as("ScatterElements", {zeros, a[1].reshaped({x.size()}), x.reshaped({x.size()})}, Arithmetic::exact)
          .value.reshaped(inferred);
  const Shape wanted = a.has(2) ? a[2].integers() : inferred;
  if (wanted == inferred) return {result};
  Shape pads(2 * inferred.size());
  for (size_t d = 0; d < inferred.size(); ++d) pads[inferred.size() + d] = wanted.at(d) - inferred[d];
  Result padded = plan_as("Pad", {result}, Arithmetic::exact, {{"pads", pads}});
  padded.doubt = "backends differ on whether its indices count in output_shape";
  return {padded};
}

Results plan_col2im(const Args& a) {
  const Value& columns = a[0];
  Shape shape = a[1].integers();
  const Window window = geometry_of(a, shape, a[2].integers()).window();
  require_fit(columns.rank() == 3 && columns.shape[1] % window.taps() == 0 && columns.shape[2] == window.positions() &&
              !is_integer(columns));
  shape.insert(shape.begin(), {columns.shape[0], columns.shape[1] / window.taps()});
  std::vector<Estimate> sums(count_of(shape));
  const Shape sources = window.sources(0, window.positions());
  const double error = static_cast<double>(window.taps()) * step_roundoff(*columns.type);
  for (int64_t i = 0; const double value : columns.values()) {
    const Dims at = position({window.positions(), window.taps(), most_elements, 1}, i++);
    const int64_t source = sources[at[0] * window.taps() + at[1]];
    if (source == Window::outside) continue;
    Estimate& sum = sums[at[2] * window.inputs() + source];
    sum = {sum.value + value, sum.slack + error * std::abs(value)};
  }
  return {listed(*columns.type, shape, sums)};
}

}  // namespace

Result convolution_of(const Args& a, const Value& x, const Value& filters) {
  const bool is_transposed = a.op() == "ConvTranspose";
  const Geometry geometry = geometry_of(a, spatial(x), Shape(std::from_range, spatial(filters)), is_transposed);
  const int64_t groups = a.integer("group", 1);
  const int64_t channels = x.shape[1];
  require_fit(groups > 0 && groups <= channels && channels % groups == 0 && !is_integer(x) &&
              (is_transposed ? filters.shape[0] : filters.shape[1] * groups) == channels);
  const Shape shape = geometry.shape({x.shape[0], is_transposed ? filters.shape[1] * groups : filters.shape[0]});
  require_float32_range(x);
  require_float32_range(filters);
  Result result{*x.type, shape, by_stretches(0, {})};
  result.doubt = geometry.doubt;
  if (count_of(shape) == 0) return result;
  const Value rows =
      !is_transposed
          ? filters
          : transposed(filters.reshaped({groups, channels / groups, filters.shape[1], extent_of(filters.shape, 2)}),
                       {0, 2, 1, 3});
  const bool is_depthwise =
      groups > 1 && groups == channels && shape[1] == channels && a.arithmetic == Arithmetic::float32;
  result.work = is_depthwise ? depthwise_convolution(x.view(), rows.view(), geometry.window(), count_of(shape))
                             : keeping(convolution(x.view(), rows.view(), geometry.window(), channels, count_of(shape),
                                                   a.arithmetic, groups),
                                       {rows});
  return result;
}

NodeRules convolution_rules() {
  using enum Arithmetic;
  return {
      {"Conv ConvTranspose", product_arithmetic(), plan_convolution},
      {"MaxPool", {exact}, plan_pool},
      {"AveragePool LpPool", {float32}, plan_pool},
      {"MaxUnpool", {exact}, plan_unpool},
      {"Col2Im", {float32}, plan_col2im},
  };
}

}  // namespace opdiff::onnx
