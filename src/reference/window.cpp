#include "reference/window.h"

#include <algorithm>

#include "base/parallel.h"
#include "reference/shapes.h"

namespace opdiff {

Window::Window(const std::array<Axis, 3>& axes, bool is_transposed) : axes_(axes), is_transposed_(is_transposed) {
  constexpr int64_t most_taps = 1 << 26;  // A pool's size is a bare parameter, which no tensor vouches for.
  int64_t taps = 1;
  for (const Axis& axis : axes) {
    require_fit(axis.input > 0 && axis.output > 0 && axis.stride > 0 && axis.taps > 0 && axis.taps <= most_taps / taps);
    taps *= axis.taps;
  }
}

int64_t Window::source(const Axis& axis, int64_t position, int64_t tap) const {
  const int64_t offset = tap * axis.dilation - axis.padding;
  if (is_transposed_ && (position - offset) % axis.stride != 0) return outside;
  const int64_t index = is_transposed_ ? (position - offset) / axis.stride : position * axis.stride + offset;
  return index >= 0 && index < axis.input ? index : outside;
}

std::vector<int64_t> Window::sources(int64_t first, int64_t count) const {
  const auto& [across, down, deep] = axes_;
  std::vector<int64_t> result;
  result.reserve(count * taps());
  for (int64_t flat = first; flat < first + count; ++flat) {
    const Dims at = position({across.output, down.output, deep.output, 1}, flat);
    for (int64_t t2 = 0; t2 < deep.taps; ++t2) {
      const int64_t z = source(deep, at[2], t2);
      for (int64_t t1 = 0; t1 < down.taps; ++t1) {
        const int64_t y = source(down, at[1], t1);
        for (int64_t t0 = 0; t0 < across.taps; ++t0) {
          const int64_t x = source(across, at[0], t0);
          const bool is_inside = x != outside && y != outside && z != outside;
          result.push_back(is_inside ? x + across.input * (y + down.input * z) : outside);
        }
      }
    }
  }
  return result;
}

void read_floats(const Tensor& x, int64_t first, std::span<float> values) {
  if (x.is_packed()) return Tensor::packed(*x.type, x.shape, x.data).read({first, 0, 0, 0}, values);
  while (!values.empty()) {
    const Dims start = position(x.shape, first);
    const int64_t count = std::min(x.shape[0] - start[0], std::ssize(values));
    x.read(start, values.first(count));
    values = values.subspan(count);
    first += count;
  }
}

Planes::Planes(const Tensor& x, int64_t plane_size)
    : plane_size_(plane_size), elements_(std::make_shared<std::vector<float>>(x.size())) {
  require_fit(x.size() > 0 && plane_size > 0 && x.size() % plane_size == 0);
  read_floats(x, 0, *elements_);
}

void Planes::gather(int64_t first_plane, std::span<const int64_t> sources, std::span<float> patch) const {
  if (sources.size() == 1 && sources[0] != Window::outside) {
    const float* input = (*this)[first_plane] + sources[0];
    for (size_t i = 0; i < patch.size(); ++i) patch[i] = input[i * plane_size_];
    return;
  }
  int64_t plane = first_plane;
  for (auto next = patch.begin(); next != patch.end(); ++plane) {
    const float* input = (*this)[plane];
    for (const int64_t source : sources) *next++ = source == Window::outside ? 0 : input[source];
  }
}

Work by_windows(const Window& window, int64_t planes,
                std::function<WindowResult(int64_t plane, std::span<const int64_t> sources)> reduce) {
  constexpr int64_t planes_per_part = 16;  // They share one list of sources.
  const int64_t taps = window.taps();
  const int64_t positions_per_part = divide_up(4096, taps);
  const int64_t tiles = divide_up(window.positions(), positions_per_part);
  return {tiles * divide_up(planes, planes_per_part), [=, reduce = std::move(reduce)](int64_t part, Sink& sink) {
            const int64_t first = part % tiles * positions_per_part;
            const int64_t count = std::min(positions_per_part, window.positions() - first);
            const int64_t first_plane = part / tiles * planes_per_part;
            const std::vector<int64_t> sources = window.sources(first, count);
            std::vector<double> value(count);
            std::vector<double> slack(count);
            for (int64_t plane = first_plane; plane < std::min(planes, first_plane + planes_per_part); ++plane) {
              for (int64_t i = 0; i < count; ++i) {
                const WindowResult result = reduce(plane, std::span(sources).subspan(i * taps, taps));
                value[i] = result.value;
                slack[i] = result.slack;
              }
              sink.put({plane * window.positions() + first, value, slack});
            }
          }};
}

}  // namespace opdiff
