// Ops of detectors and of warps: sampling at given coordinates, and choosing boxes.
#include <numeric>

#include "reference/onnx/rules.h"
#include "reference/onnx/steps.h"
#include "reference/resampling.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

// GridSample along one dimension.
struct Sampler {
  std::string mode, padding;
  bool aligns_corners;

  // Where a coordinate outside the input reads.
  double folded(double x, int64_t length) const {
    const auto last = static_cast<double>(length - 1);
    if (padding == "zeros") return x;
    const double margin = aligns_corners ? 0 : 0.5;
    const double span = last + 2 * margin;
    if (padding == "reflection" && span > 0) x = std::abs(std::remainder(x + margin, 2 * span)) - margin;
    return std::clamp(x, 0.0, last);
  }

  // Taps that read zeros are left out. `nudge` moves the coordinate by that share of its error.
  std::vector<Tap> taps(double normalised, int64_t length, double nudge) const {
    const auto size = static_cast<double>(length);
    if (!(std::abs(normalised) < 1e9)) throw NoReference("its grid holds NaN or huge numbers");
    double x = aligns_corners ? (normalised + 1) / 2 * (size - 1) : ((normalised + 1) * size - 1) / 2;
    x = static_cast<float>(x) + nudge * 4 * float32_ulp * (std::abs(x) + size);
    std::vector<Tap> all{{std::llrint(folded(x, length)), 1}};
    if (mode != "nearest") {
      // The filter would repeat the edge, so it works in the middle of an input of its own.
      constexpr int64_t middle = 4;
      const bool is_cubic = mode.ends_with("cubic");
      if (!is_cubic) x = folded(x, length);
      all = blending_filter({.is_cubic = is_cubic}, middle + x - std::floor(x), 0, 2 * middle).taps;
      for (Tap& tap : all)
        tap.source = std::llrint(folded(std::floor(x) + static_cast<double>(tap.source - middle), length));
    }
    std::erase_if(all, [&](const Tap& tap) { return tap.source < 0 || tap.source >= length; });
    return all;
  }
};

// The taps of each dimension, multiplied out, with sources in a plane.
std::vector<Tap> across(const std::vector<std::vector<Tap>>& by_dimension, std::span<const int64_t> extents) {
  std::vector<Tap> taps{{0, 1}};
  for (size_t d = 0; d < extents.size(); ++d) {
    std::vector<Tap> wider;
    for (const Tap& outer : taps) {
      for (const Tap& inner : by_dimension[d])
        wider.push_back({outer.source * extents[d] + inner.source, outer.weight * inner.weight});
    }
    taps = std::move(wider);
  }
  return taps;
}

Results plan_grid_sample(const Args& a) {
  const Value& x = a[0];
  const Value& grid = a[1];
  const Sampler sampler{a.text("mode", "linear"), a.text("padding_mode", "zeros"), a.flag("align_corners")};
  require_fit(x.rank() > 2 && x.rank() < 6 && grid.rank() == x.rank() && grid.shape.back() == x.rank() - 2 &&
              grid.shape[0] == x.shape[0] && x.size() > 0 && !is_integer(x));
  const std::span extents = std::span(x.shape).subspan(2);
  Shape shape(grid.shape.begin(), grid.shape.end() - 1);
  shape.insert(shape.begin() + 1, x.shape[1]);
  const int64_t points = extent_of(shape, 2);
  const int64_t plane = extent_of(x.shape, 2);
  const std::vector<double> values = x.values();
  const Tensor coordinates = rows_of(grid, grid.rank() - 1);
  const bool is_copy = sampler.mode == "nearest";
  const std::vector<double> claimed = a.claimed(0, *x.type, shape).values();
  // Expanded, a cubic weight is a sum of terms that total up to 36.
  const double weight_error =
      is_copy ? 0 : (sampler.mode.ends_with("cubic") ? 108 : 4) * float32_ulp + step_roundoff(*x.type);
  std::vector<Estimate> results(count_of(shape));
  for (int64_t point = 0; point < coordinates.shape[1]; ++point) {
    const std::vector<double> place = coordinates.row(point);
    // The exact place first, and then each corner of its error.
    for (int corner = -1; corner < (a.needs_budget ? 1 << extents.size() : 0); ++corner) {
      std::vector<std::vector<Tap>> by_dimension;
      by_dimension.reserve(extents.size());
      for (size_t d = 0; d < extents.size(); ++d)
        by_dimension.push_back(
            sampler.taps(place[extents.size() - 1 - d], extents[d], corner < 0 ? 0 : 2 * (corner >> d & 1) - 1));
      const std::vector<Tap> taps = across(by_dimension, extents);
      for (int64_t channel = 0; channel < x.shape[1]; ++channel) {
        const int64_t image = point / points * x.shape[1] + channel;
        Estimate sum;
        for (const Tap& tap : taps) {
          sum.value += tap.weight * values[image * plane + tap.source];
          sum.slack += weight_error * std::abs(values[image * plane + tap.source]);
        }
        Estimate& result = results[image * points + point % points];
        if (corner < 0 || (is_copy && !claimed.empty() && claimed[image * points + point % points] == sum.value)) {
          result = sum;
        } else if (!is_copy) {
          result.slack = std::max(result.slack, std::abs(sum.value - result.value) + sum.slack);
        }
      }
    }
  }
  Result result = listed(*x.type, shape, results);
  if (sampler.mode.ends_with("cubic") && sampler.padding == "border")
    result.doubt = "backends differ on whether a cubic sample is moved to the border before its taps are";
  return {result};
}

struct Box {
  std::array<double, 2> low, high;

  Box(std::span<const double> numbers, bool is_centred) {
    for (size_t d = 0; d < 2; ++d) {
      low[d] = is_centred ? numbers[d] - numbers[d + 2] / 2 : std::min(numbers[d], numbers[d + 2]);
      high[d] = is_centred ? numbers[d] + numbers[d + 2] / 2 : std::max(numbers[d], numbers[d + 2]);
    }
  }

  double area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  double overlap(const Box& other) const {
    double shared = 1;
    for (size_t d = 0; d < 2; ++d)
      shared *= std::max(std::min(high[d], other.high[d]) - std::max(low[d], other.low[d]), 0.0);
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }
};

Results plan_suppression(const Args& a) {
  const Shape& shape = a[1].shape;
  require_fit(shape.size() == 3 && a[0].shape == Shape{shape[0], shape[2], 4});
  const std::vector<double> numbers = a[0].values();
  const std::vector<double> scores = a[1].values();
  if (std::ranges::any_of(scores, [](double score) { return std::isnan(score); }))
    throw NoReference("its inputs hold NaN");
  const int64_t most = a.has(2) ? a.index(2) : 0;
  const double most_overlap = a.has(3) ? a.scalar(3) : 0;
  const double least_score = a.has(4) ? a.scalar(4) : -INFINITY;
  const bool is_centred = a.flag("center_point_box");
  Shape chosen;
  bool is_near_tie = false;
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const auto score_of = [&](int64_t box) { return scores[row * shape[2] + box]; };
    Shape ranked(shape[2]);
    std::ranges::iota(ranked, 0);
    std::ranges::stable_sort(ranked, std::greater(), score_of);
    std::vector<Box> kept;
    for (const int64_t index : ranked) {
      if (std::ssize(kept) >= most || score_of(index) <= least_score) break;
      const Box box{std::span(numbers).subspan((row / shape[1] * shape[2] + index) * 4, 4), is_centred};
      double overlap = 0;
      for (const Box& other : kept) overlap = std::max(overlap, box.overlap(other));
      is_near_tie |= overlap > 0 && std::abs(overlap - most_overlap) < 1e-4;
      if (static_cast<float>(overlap) > most_overlap) continue;
      kept.push_back(box);
      chosen.append_range(std::array{row / shape[1], row % shape[1], index});
    }
  }
  Result result = Value::of_integers(types::i64, {std::ssize(chosen) / 3, 3}, chosen);
  if (is_near_tie) result.doubt = "two of its boxes overlap by almost exactly the threshold";
  return {result};
}

}  // namespace

NodeRules vision_rules() {
  return {
      {"GridSample ms.GridSample", {Arithmetic::float32}, plan_grid_sample},
      {"NonMaxSuppression", {Arithmetic::exact}, plan_suppression},
  };
}

}  // namespace opdiff::onnx
