#include "reference/convolution.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <mutex>
#include <optional>

#include "base/parallel.h"
#include "reference/budget.h"
#include "reference/checksum.h"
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

// Some filters of one group. Each form of them is made when a part first needs it.
class FilterTile {
 public:
  const Operand& exact(const std::function<Operand()>& read) {
    std::call_once(has_exact_, [&] { exact_ = read(); });
    return *exact_;
  }
  const Checksum& checksum(const std::function<Operand()>& read, uint64_t seed) {
    std::call_once(has_checksum_, [&] { checksum_.emplace(read(), seed); });
    return *checksum_;
  }

 private:
  std::once_flag has_exact_, has_checksum_;
  std::optional<Operand> exact_;
  std::optional<Checksum> checksum_;
};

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
                 Arithmetic arithmetic, int64_t groups) {
  constexpr int64_t positions_per_part = 60;
  constexpr int64_t filters_per_part = 8 * Checksum::weight_rows;  // They share the gathering of the patches.
  const Planes input(x, window.inputs());
  const Tiling tiling{image_count(input, channels), window.positions(), positions_per_part};
  const int64_t taps = window.taps();
  require_fit(groups > 0 && channels % groups == 0);
  const int64_t length = taps * (channels / groups);
  require_fit(filters.size() > 0 && filters.size() % (length * groups) == 0);
  const int64_t group_size = filters.size() / length / groups;
  require_fit(result_size == tiling.positions * group_size * groups * tiling.images);
  const Tiling blocks{groups, group_size, filters_per_part};
  const int64_t tiles_per_group = divide_up(group_size, Checksum::weight_rows);
  const auto filter_tiles = std::make_shared<std::vector<FilterTile>>(groups * tiles_per_group);

  auto run = [=](int64_t part, Sink& sink) {
    const auto [image, first, count] = tiling[part % tiling.tiles()];
    const auto [group, block_start, block_size] = blocks[part / tiling.tiles()];
    const std::vector<int64_t> sources = window.sources(first, count);
    const Operand patches = Operand::activations(count, length, arithmetic, [&](int64_t i, std::span<float> patch) {
      input.gather(image * channels + group * (channels / groups), std::span(sources).subspan(i * taps, taps), patch);
    });
    const Tensor* output = traits(arithmetic).statistical ? nullptr : sink.output_to_screen();
    std::vector<double> results(Checksum::weight_rows * count);

    for (int64_t top = block_start; top < block_start + block_size; top += Checksum::weight_rows) {
      const int64_t width = std::min(Checksum::weight_rows, group_size - top);
      const int64_t filter = group * group_size + top;
      const int64_t index = group * tiles_per_group + top / Checksum::weight_rows;
      const auto read = [&] {
        return Operand::weights(*filters.type, width, length, arithmetic, [&](int64_t row, std::span<float> values) {
          read_floats(filters, (filter + row) * length, values);
        });
      };
      const auto start_of = [&](int64_t row) {
        return (image * groups * group_size + filter + row) * tiling.positions + first;
      };
      std::vector<bool> is_right(count);
      if (output != nullptr && output->size() == result_size) {
        for (int64_t row = 0; row < width; ++row)
          output->read_flat(start_of(row), std::span(results).subspan(row * count, count));
        is_right = (*filter_tiles)[index].checksum(read, index).clears(patches, 0, count, results.data(), 1, count);
        sink.vouch(width * std::ranges::count(is_right, true));
      }
      for_each_open_run(is_right, count, [&](int64_t begin, int64_t run_length) {
        const Products products((*filter_tiles)[index].exact(read), patches, begin, run_length);
        for (int64_t row = 0; row < width; ++row) {
          sink.put({start_of(row) + begin, column(products.value, width, row), column(products.slack, width, row),
                    column(products.noise, width, row)});
        }
      });
    }
  };
  return {blocks.tiles() * tiling.tiles(), std::move(run), product_gain_allowance};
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
