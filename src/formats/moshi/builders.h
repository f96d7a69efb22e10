// What each of ggml's builder functions makes of its sources and parameters.
#pragma once

#include <span>

#include "formats/moshi/description.h"
#include "graph/op.h"

namespace opdiff::moshi {

struct Built {
  std::string_view op;  // ggml's name. Empty if it computes nothing.
  std::string_view variant;
  std::array<int32_t, 16> params{};
  Tensor result;       // Without data.
  int alias_of = -1;   // The source whose memory the result shares, if any.
  int64_t offset = 0;  // In bytes from the start of that source.
};

// For conv_1d, this is the IM2COL, with the result of the whole convolution.
// Throws Invalid if ggml would refuse the call, or would give another type or shape than the record's.
Built build(const TensorRecord& record, std::span<const Tensor> sources);

// Throws Invalid if the shape is impossible or beyond the limits.
Tensor dense(const Type& type, const Dims& shape);

}  // namespace opdiff::moshi
