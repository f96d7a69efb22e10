#include "reference/stretches.h"

#include <algorithm>

#include "base/parallel.h"

namespace opdiff {

Work by_stretches(int64_t count, std::function<void(const Stretch&)> fill) {
  constexpr int64_t length = 2048;  // A multiple of every block size.
  return {divide_up(count, length), [=, fill = std::move(fill)](int64_t part, Sink& sink) {
            const int64_t first = part * length;
            std::vector<double> value(std::min(length, count - first));
            std::vector<double> slack(value.size());
            fill({first, value, slack});
            sink.put({first, value, slack});
          }};
}

}  // namespace opdiff
