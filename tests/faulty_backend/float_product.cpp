#include "faulty_backend/float_product.h"

#include <array>
#include <numeric>
#include <vector>

namespace opdiff::faulty {

float dot(Row a, Row b, float start) {
  std::array<float, 8> lanes{start};
  std::size_t k = 0;
  for (; k + lanes.size() <= a.size(); k += lanes.size()) {
    for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
      lanes[lane] += a[k + lane] * b[k + lane];
    }
  }
  for (; k < a.size(); ++k) {
    lanes[0] += a[k] * b[k];
  }
  return std::accumulate(lanes.begin(), lanes.end(), 0.0F);
}

void multiply_rows(const ggml_tensor& weights, const ggml_tensor& activations, const ggml_tensor& out,
                   const std::function<float(Index, Row, Row)>& sum) {
  std::vector<std::vector<float>> tokens;
  for_each_row(activations, [&](Index row) { tokens.push_back(read_row(activations, row)); });
  for (std::int64_t matrix = 0; matrix < out.ne[2] * out.ne[3]; ++matrix) {
    const std::int64_t i2 = matrix % out.ne[2];
    const std::int64_t i3 = matrix / out.ne[2];
    for (std::int64_t row = 0; row < out.ne[0]; ++row) {
      const auto terms = read_row(weights, {0, row, i2 * weights.ne[2] / out.ne[2], i3 * weights.ne[3] / out.ne[3]});
      for (Index index{row, 0, i2, i3}; index[1] < out.ne[1]; ++index[1]) {
        set(out, index, sum(index, terms, tokens[(matrix * out.ne[1]) + index[1]]));
      }
    }
  }
}

}  // namespace opdiff::faulty
