#include "graph/op_stream.h"

#include <algorithm>

namespace opdiff {

int32_t top_token(const Tensor& logits) {
  if (!logits) return 0;
  const std::vector<double> values = logits.values();
  return static_cast<int32_t>(std::ranges::max_element(values) - values.begin());
}

}  // namespace opdiff
