// Resize and Upsample, one dimension at a time.
#include <numeric>
#include <tuple>

#include "reference/onnx/quantised.h"
#include "reference/onnx/rules.h"
#include "reference/resampling.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

// How one dimension's outputs map to its inputs.
struct Scaling {
  int64_t inputs = 0;
  int64_t outputs = 0;
  double scale = 1;
  double from = 0;  // The region of interest.
  double to = 1;

  bool is_identity() const { return scale == 1 && inputs == outputs && from == 0 && to == 1; }

  Estimate coordinate(int64_t index, const std::string& mode) const {
    const auto i = static_cast<double>(index);
    const auto last = static_cast<double>(inputs - 1);
    const double length = scale * static_cast<double>(inputs);
    const bool is_whole = std::abs(length - static_cast<double>(outputs)) < 1e-9 * length;
    const double steps = is_whole ? static_cast<double>(outputs - 1) : length - 1;
    double divisor = scale;
    double value = (i + 0.5) / scale - 0.5;
    if (mode == "asymmetric") {
      value = i / scale;
    } else if (mode == "tf_half_pixel_for_nn") {
      value += 0.5;
    } else if (mode == "pytorch_half_pixel") {
      value = outputs > 1 ? value : 0;
    } else if (mode == "half_pixel_symmetric") {
      value += (last + 1) / 2 * (1 - static_cast<double>(outputs) / length);
      divisor = is_whole ? scale : 0;
    } else if (mode == "align_corners" || mode == "tf_crop_and_resize") {
      value = outputs > 1 ? from * last + i * (to - from) * last / steps
                          : (from + to) * last / 2 * (mode != "align_corners");
      divisor = from == 0 && to == 1 && outputs > 1 ? last / steps : 0;
    } else if (mode != "half_pixel") {
      throw unknown_mode(mode);
    }
    // The scale is rounded, a division by it may be off by 2.5 ulp, and two offsets are applied. With a power of two,
    // all of that is exact.
    int exponent = 0;
    const double size = std::abs(value) + 1 + (divisor == 0 ? last : 0);
    return {value, std::frexp(divisor, &exponent) == 0.5 ? 0 : 8 * float32_roundoff * size};
  }
};

struct Resizing {
  std::vector<Scaling> axes;
  std::string mode;  // Of the coordinates.
  std::string doubt;

  Shape shape() const {
    Shape extents(axes.size());
    std::ranges::transform(axes, extents.begin(), &Scaling::outputs);
    return extents;
  }
};

void fit_to_sizes(const Args& a, const std::vector<Scaling*>& chosen) {
  const Shape sizes = a[3].integers();
  const std::string policy = a.text("keep_aspect_ratio_policy", "stretch");
  require_fit(sizes.size() == chosen.size());
  std::vector<double> scales;
  scales.reserve(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i)
    scales.push_back(static_cast<double>(sizes[i]) / static_cast<double>(chosen[i]->inputs));
  for (size_t i = 0; i < sizes.size(); ++i) {
    Scaling& axis = *chosen[i];
    axis.scale = policy == "stretch"      ? scales[i]
                 : policy == "not_larger" ? std::ranges::min(scales)
                                          : std::ranges::max(scales);
    axis.outputs = std::llround(axis.scale * static_cast<double>(axis.inputs));
  }
}

Resizing resizing_of(const Args& a) {
  const Value& x = a[0];
  const bool is_old = a.op() == "Upsample" || a.opset() < 11;
  Resizing resizing{.mode = is_old ? "asymmetric" : a.text("coordinate_transformation_mode", "half_pixel")};
  for (const int64_t extent : x.shape) resizing.axes.push_back({extent, extent});
  Shape all(x.rank());
  std::ranges::iota(all, 0);
  std::vector<Scaling*> chosen;
  for (const int64_t axis : a.integers("axes", all)) chosen.push_back(&resizing.axes[axis_of(axis, x.rank())]);

  const auto* listed_scales = a.call.node.find<std::vector<double>>("scales");
  const std::vector<double> scales = listed_scales != nullptr ? *listed_scales : a.optional(is_old ? 1 : 2).values();
  require_fit(x.size() > 0 && (scales.empty() || scales.size() == chosen.size()));
  if (scales.empty()) fit_to_sizes(a, chosen);
  for (size_t i = 0; i < scales.size(); ++i) {
    const double length = scales[i] * static_cast<double>(chosen[i]->inputs);
    require_fit(length > 0 && length < most_elements);
    chosen[i]->scale = scales[i];
    chosen[i]->outputs = static_cast<int64_t>(static_cast<float>(length));
    if (chosen[i]->outputs != static_cast<int64_t>(length))
      resizing.doubt = "its size depends on how a product is rounded";
  }
  const std::vector<double> region = resizing.mode == "tf_crop_and_resize" ? a[1].values() : std::vector<double>();
  for (size_t i = 0; i < chosen.size(); ++i) {
    Scaling& axis = *chosen[i];
    if (!region.empty()) std::tie(axis.from, axis.to) = std::pair(region.at(i), region.at(i + chosen.size()));
    require_fit(std::abs(axis.from) + std::abs(axis.to) < 1e6);
    const bool is_fractional =
        std::abs(axis.scale * static_cast<double>(axis.inputs) - static_cast<double>(axis.outputs)) > 1e-6;
    if (is_fractional && (!region.empty() || resizing.mode == "align_corners" || axis.inputs == axis.outputs))
      resizing.doubt = "backends differ on whether its output's length is rounded before the coordinates are found";
  }
  return resizing;
}

bool is_cropped_away(const Resizing& resizing, const Scaling& axis, double coordinate) {
  return resizing.mode == "tf_crop_and_resize" && (coordinate < 0 || coordinate > static_cast<double>(axis.inputs - 1));
}

// For each output index, the inputs that it may copy, the exact one first. -1 is the extrapolation value.
std::vector<Shape> nearest_sources(const Args& a, const Resizing& resizing, const Scaling& axis) {
  const bool is_old = a.op() == "Upsample" || a.opset() < 11;
  const std::string rounding =
      is_old ? (axis.scale < 1 ? "ceil" : "floor") : a.text("nearest_mode", "round_prefer_floor");
  const auto source = [&](double x) -> int64_t {
    if (is_cropped_away(resizing, axis, x)) return -1;
    const double whole = rounding == "floor"               ? std::floor(x)
                         : rounding == "ceil"              ? std::ceil(x)
                         : rounding == "round_prefer_ceil" ? std::floor(x + 0.5)
                                                           : std::ceil(x - 0.5);
    return std::clamp<int64_t>(static_cast<int64_t>(whole), 0, axis.inputs - 1);
  };
  std::vector<Shape> sources(axis.outputs);
  for (int64_t i = 0; i < axis.outputs; ++i) {
    const auto [x, error] = axis.is_identity() ? Estimate{static_cast<double>(i)} : axis.coordinate(i, resizing.mode);
    for (const double moved : {static_cast<double>(static_cast<float>(x)), x - error, x + error}) {
      if (!std::ranges::contains(sources[i], source(moved))) sources[i].push_back(source(moved));
    }
  }
  return sources;
}

Value nearest(const Args& a, const Resizing& resizing) {
  const Value& x = a[0];
  const Shape shape = resizing.shape();
  std::vector<std::vector<Shape>> sources;
  sources.reserve(shape.size());
  for (const Scaling& axis : resizing.axes) sources.push_back(nearest_sources(a, resizing, axis));
  const Value filler = filled(*x.type, {1}, a.real("extrapolation_value", 0));
  const Value pool = concatenated(std::array{x.reshaped({x.size()}), filler}, 0);
  const Value claimed = a.claimed(0, *x.type, shape);
  const Shape strides = strides_of(x.shape);
  const int64_t width = x.type->block_bytes;
  const int64_t filler_place = x.size();

  Shape places(count_of(shape));
  Shape at(shape.size());
  Shape choice(shape.size());
  Shape choices(shape.size());
  for (size_t i = 0; i < places.size(); ++i, advance(at, shape)) {
    std::ranges::fill(choice, 0);
    for (bool is_first = true; is_first || advance(choice, choices); is_first = false) {
      int64_t place = 0;
      for (size_t d = 0; d < at.size(); ++d) {
        const Shape& own = sources[d][at[d]];
        choices[d] = std::ssize(own);
        place = own[choice[d]] < 0 ? filler_place : std::min(place + own[choice[d]] * strides[d], filler_place);
      }
      const bool agrees =
          !claimed || std::equal(pool.data + place * width, pool.data + (place + 1) * width, claimed.data + i * width);
      if (is_first || agrees) places[i] = place;
      if (agrees) break;
    }
  }
  return picked(pool, shape, places);
}

// `x` is [outer, the axis's inputs, inner].
std::vector<Estimate> blend_along(const Args& a, Resizing& resizing, const Scaling& axis, std::span<const Estimate> x,
                                  int64_t inner) {
  const Blending blending{a.text("mode", "") == "cubic", a.real("cubic_coeff_a", -0.75F),
                          a.flag("antialias") ? std::max(1 / axis.scale, 1.0) : 1, a.flag("exclude_outside")};
  const int64_t outer = std::ssize(x) / axis.inputs / inner;
  std::vector<Estimate> result(count_of(Shape{outer, axis.outputs, inner}), {a.real("extrapolation_value", 0)});
  for (int64_t index = 0; index < axis.outputs; ++index) {
    const auto [centre, error] = axis.coordinate(index, resizing.mode);
    if (is_cropped_away(resizing, axis, centre - error) != is_cropped_away(resizing, axis, centre + error))
      resizing.doubt = "one of its samples lies on the edge of the input";
    if (is_cropped_away(resizing, axis, centre)) continue;
    const Filter filter = blending_filter(blending, centre, error, axis.inputs);
    const double rounding = 2 * float32_sum_error(std::ssize(filter.taps)) + step_roundoff(*a[0].type);
    for (int64_t i = 0; i < outer * inner; ++i) {
      Estimate sum;
      std::array<double, 2> shifts{};
      for (const Tap& tap : filter.taps) {
        const Estimate term = x[(i / inner * axis.inputs + tap.source) * inner + i % inner];
        sum.value += tap.weight * term.value;
        sum.slack += std::abs(tap.weight) * (term.slack + rounding * std::abs(term.value)) +
                     filter.weight_error * std::abs(term.value);
        for (size_t end = 0; end < 2; ++end) shifts[end] += tap.shifts[end] * term.value;
      }
      sum.slack += std::max(std::abs(shifts[0]), std::abs(shifts[1]));
      result[(i / inner * axis.outputs + index) * inner + i % inner] = sum;
    }
  }
  return result;
}

Result blended(const Args& a, Resizing& resizing) {
  const Type& type = *a[0].type;
  std::vector<Estimate> values;
  for (const double value : a[0].values()) values.push_back({value});
  const Shape shape = resizing.shape();
  for (int d = a[0].rank(); d-- > 0 && count_of(shape) > 0;) {
    if (!resizing.axes[d].is_identity())
      values = blend_along(a, resizing, resizing.axes[d], values, extent_of(shape, d + 1));
  }
  values.resize(count_of(shape));
  if (!is_integer(a[0])) return listed(type, shape, values);
  // The standard does not say which way an integer is rounded.
  for (Estimate& each : values) each = {saturated(std::round(each.value), type), each.slack > 0 ? 1.0 : 0.0};
  resizing.doubt = "the standard does not say how it blends integers";
  return listed(type, shape, values);
}

Results plan_resize(const Args& a) {
  Resizing resizing = resizing_of(a);
  const std::string mode = a.text("mode", "nearest");
  if (mode != "nearest" && mode != "linear" && mode != "cubic") throw unknown_mode(mode);
  Result result = mode == "nearest" ? nearest(a, resizing) : blended(a, resizing);
  result.doubt = resizing.doubt;
  return {result};
}

}  // namespace

NodeRules resize_rules() { return {{"Resize Upsample", {Arithmetic::float32}, plan_resize}}; }

}  // namespace opdiff::onnx
