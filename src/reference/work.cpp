#include "reference/work.h"

#include <algorithm>

#include "base/parallel.h"

namespace opdiff {

Work by_rows(const Dims& shape, std::function<void(const Row&)> fill, int64_t cost) {
  constexpr int64_t steps_per_part = 4096;  // Enough to pay for a hand-over, and small enough for the L1 cache.
  const int64_t width = shape[0];
  const int64_t rows = shape[1] * shape[2] * shape[3];
  const int64_t rows_per_part = divide_up(steps_per_part, std::max<int64_t>(width * cost, 1));
  return {divide_up(rows, rows_per_part), [=, fill = std::move(fill)](int64_t part, Sink& sink) {
            const int64_t first = part * rows_per_part;
            const int64_t count = std::min(rows_per_part, rows - first);
            std::vector<double> value(count * width);
            std::vector<double> slack(count * width);
            for (int64_t r = 0; r < count; ++r) {
              const Dims at = position(shape, (first + r) * width);
              fill({at[1], at[2], at[3], std::span(value).subspan(r * width, width),
                    std::span(slack).subspan(r * width, width)});
            }
            sink.put({first * width, value, slack});
          }};
}

}  // namespace opdiff
