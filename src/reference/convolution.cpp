#include "reference/convolution.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/parallel.h"
#include "reference/budget.h"
#include "reference/product.h"
#include "reference/shapes.h"

namespace opdiff {
namespace {

// Divides the positions of each image into runs.
struct Tiling {
  struct Tile {
    int64_t image, first, count;
  };

  int64_t images, positions, tile_size;

  int64_t tiles_per_image() const { return divide_up(positions, tile_size); }
  int64_t tiles() const { return images * tiles_per_image(); }
  Tile operator[](int64_t index) const {
    const int64_t first = index % tiles_per_image() * tile_size;
    return {index / tiles_per_image(), first, std::min(tile_size, positions - first)};
  }
};

int64_t image_count(const Planes& input, int64_t channels) {
  require_fit(channels > 0 && input.count() % channels == 0);
  return input.count() / channels;
}

// Empty if `matrix` is.
std::vector<double> column(std::span<const double> matrix, int64_t width, int64_t index) {
  std::vector<double> result(matrix.size() / width);
  for (size_t row = 0; row < result.size(); ++row) result[row] = matrix[row * width + index];
  return result;
}

}  // namespace

Work im2col(const Tensor& x, const Window& window, int64_t channels, int64_t result_size) {
  const Planes input(x, window.inputs());
  const int64_t images = image_count(input, channels);
  const int64_t taps = window.taps();
  const int64_t length = taps * channels;
  require_fit(result_size == length * window.positions() * images);
  const Tiling tiling{images, window.positions(), divide_up(4096, length)};
  return {tiling.tiles(), [=](int64_t part, Sink& sink) {
            const auto [image, first, count] = tiling[part];
            const std::vector<int64_t> sources = window.sources(first, count);
            std::vector<float> patches(count * length);
            for (int64_t i = 0; i < count; ++i) {
              input.gather(image * channels, std::span(sources).subspan(i * taps, taps),
                           std::span(patches).subspan(i * length, length));
            }
            const std::vector<double> value(patches.begin(), patches.end());
            sink.put({(image * tiling.positions + first) * length, value});
          }};
}

Work convolution(const Tensor& x, const Tensor& filters, const Window& window, int64_t channels, int64_t result_size,
                 Arithmetic arithmetic) {
  constexpr int64_t positions_per_part = 60;
  const Planes input(x, window.inputs());
  const Tiling tiling{image_count(input, channels), window.positions(), positions_per_part};
  const int64_t taps = window.taps();
  const int64_t length = taps * channels;
  const Planes rows(filters, length);
  const int64_t filter_count = rows.count();
  require_fit(result_size == tiling.positions * filter_count * tiling.images);
  const auto weights = std::make_shared<const Operand>(
      Operand::weights(*filters.type, filter_count, length, arithmetic,
                       [&](int64_t row, std::span<float> values) { std::copy_n(rows[row], length, values.begin()); }));

  auto run = [=](int64_t part, Sink& sink) {
    const auto [image, first, count] = tiling[part];
    const std::vector<int64_t> sources = window.sources(first, count);
    const Operand patches = Operand::activations(count, length, arithmetic, [&](int64_t i, std::span<float> patch) {
      input.gather(image * channels, std::span(sources).subspan(i * taps, taps), patch);
    });
    const Products products(*weights, patches, 0, count);
    for (int64_t filter = 0; filter < filter_count; ++filter) {
      sink.put({(image * filter_count + filter) * tiling.positions + first,
                column(products.value, filter_count, filter), column(products.slack, filter_count, filter),
                column(products.noise, filter_count, filter)});
    }
  };
  return {tiling.tiles(), std::move(run), product_gain_allowance};
}

Work depthwise_convolution(const Tensor& x, const Tensor& filters, const Window& window, int64_t result_size) {
  const Planes input(x, window.inputs());
  const Planes weights(filters, window.taps());
  const int64_t channels = weights.count();
  require_fit(result_size == window.positions() * channels * image_count(input, channels));
  const double error = float32_sum_error(window.taps());
  return by_windows(window, input.count(), [=](int64_t plane, std::span<const int64_t> sources) {
    const float* values = input[plane];
    const float* filter = weights[plane % channels];
    WindowResult sum;
    for (size_t tap = 0; tap < sources.size(); ++tap) {
      if (sources[tap] == Window::outside) continue;
      const double term = double{filter[tap]} * values[sources[tap]];
      sum.value += term;
      sum.slack += error * std::abs(term) + std::numeric_limits<float>::min();  // It may be flushed.
    }
    return sum;
  });
}

}  // namespace opdiff
