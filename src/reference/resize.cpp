#include "reference/resize.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "reference/budget.h"
#include "reference/resampling.h"
#include "reference/shapes.h"

namespace opdiff {
namespace {

// For each output index, the filters that an honest backend may use. The exact one comes first.
using Choices = std::vector<std::vector<Filter>>;

struct Scale {
  Scale(int64_t inputs, int64_t outputs, bool aligns_corners) {
    const int64_t ends = aligns_corners && inputs > 1 && outputs > 1 ? 1 : 0;
    from = static_cast<double>(inputs - ends);
    to = static_cast<double>(outputs - ends);
  }

  double operator()(double index) const { return index * from / to; }

  // The scale is rounded, a division by it may be off by 2.5 ulp, and two offsets are applied. With a power of two,
  // all of that is exact.
  double relative_error() const {
    int exponent = 0;
    return std::frexp(from / to, &exponent) == 0.5 ? 0 : 8 * float32_roundoff;
  }

  double from, to;
};

std::vector<Filter> nearest_filters(int64_t index, const Scale& scale, int64_t inputs) {
  const double coordinate = scale(static_cast<double>(index));
  std::vector<Filter> filters;
  for (const double factor : {1.0, 1 - scale.relative_error(), 1 + scale.relative_error()}) {
    const int64_t source = std::min(static_cast<int64_t>(coordinate * factor), inputs - 1);
    if (filters.empty() || source != filters[0].taps[0].source) filters.push_back({{Tap{source, 1}}});
  }
  return filters;
}

Choices choices_along(int64_t inputs, int64_t outputs, Interpolation interpolation, bool aligns_corners) {
  const Scale scale(inputs, outputs, aligns_corners);
  const double offset = aligns_corners ? 0 : 0.5;
  const bool is_antialiased = interpolation == Interpolation::antialiased_linear;
  const Blending blending{.is_cubic = interpolation == Interpolation::cubic,
                          .stretch = is_antialiased ? std::max(scale(1), 1.0) : 1,
                          .drops_outside = is_antialiased};
  Choices choices(outputs);
  for (int64_t index = 0; index < outputs; ++index) {
    if (interpolation == Interpolation::nearest) {
      choices[index] = nearest_filters(index, scale, inputs);
    } else {
      const double coordinate = scale(static_cast<double>(index) + offset);
      const double error = scale.relative_error() * (coordinate + offset);
      choices[index] = {blending_filter(blending, coordinate - offset, error, inputs)};
    }
  }
  return choices;
}

// A weighted sum, and what its error depends on.
struct Blend {
  double value = 0;
  double magnitude = 0;
  double weight_error = 0;
  std::array<double, 4> shifts{};  // Two for each dimension.

  void add(const Filter& filter, const Tap& tap, const Blend& input, size_t dimension) {
    value += tap.weight * input.value;
    magnitude += std::abs(tap.weight) * input.magnitude;
    weight_error += std::abs(tap.weight) * input.weight_error + filter.weight_error * input.magnitude;
    for (size_t i = 0; i < shifts.size(); ++i) {
      shifts[i] += i / 2 == dimension ? tap.shifts[i % 2] * input.value : tap.weight * input.shifts[i];
    }
  }

  // An antialiased sum is divided by a second sum, that of the weights.
  double slack(int64_t terms) const {
    const auto worse = [](double a, double b) { return std::max(std::abs(a), std::abs(b)); };
    return 2 * float32_sum_error(terms) * magnitude + weight_error + worse(shifts[0], shifts[1]) +
           worse(shifts[2], shifts[3]);
  }
};

std::vector<Blend> blend_rows(const Tensor& x, const Filter& filter, int64_t i2, int64_t i3) {
  std::vector<Blend> blends(x.shape[0]);
  for (const Tap& tap : filter.taps) {
    const std::vector<double> row = x.row(tap.source, i2, i3);
    for (size_t i = 0; i < row.size(); ++i) blends[i].add(filter, tap, {row[i], std::abs(row[i])}, 1);
  }
  return blends;
}

// Keeps, for each element of a row, the candidate that is nearest to the backend's result.
struct Candidates {
  const Row& row;
  std::vector<double> observed;
  bool is_copy;
  bool is_first = true;

  void offer(std::span<const Blend> blended_rows, int64_t row_count, const Choices& across) {
    for (size_t i = 0; i < across.size(); ++i) {
      for (const Filter& filter : across[i]) {
        Blend blend;
        for (const Tap& tap : filter.taps) blend.add(filter, tap, blended_rows[tap.source], 0);
        const bool is_nearer =
            blend.value == observed[i] || std::abs(blend.value - observed[i]) < std::abs(row.value[i] - observed[i]);
        if (!is_nearer && !(is_first && &filter == across[i].data())) continue;
        row.value[i] = blend.value;
        row.slack[i] = is_copy ? 0 : blend.slack(row_count * std::ssize(filter.taps));
      }
    }
    is_first = false;
  }
};

}  // namespace

Work resize(const Tensor& x, Interpolation interpolation, bool aligns_corners, const Tensor& observed) {
  require_fit(x.size() > 0 && observed.size() > 0);
  const auto choices = std::make_shared<std::array<Choices, 4>>();
  for (int d = 0; d < 4; ++d) {
    (*choices)[d] = choices_along(x.shape[d], observed.shape[d], d < 2 ? interpolation : Interpolation::nearest,
                                  d < 2 && aligns_corners);
  }
  return by_rows(observed.shape, [=](const Row& row) {
    Candidates candidates{row, observed.row(row.i1, row.i2, row.i3), interpolation == Interpolation::nearest};
    for (const Filter& image : (*choices)[3][row.i3]) {
      for (const Filter& channel : (*choices)[2][row.i2]) {
        for (const Filter& down : (*choices)[1][row.i1]) {
          candidates.offer(blend_rows(x, down, channel.taps[0].source, image.taps[0].source), std::ssize(down.taps),
                           (*choices)[0]);
        }
      }
    }
  });
}

}  // namespace opdiff
