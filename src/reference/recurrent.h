// State-space and linear-attention layers. Each head of each sequence keeps a matrix of keys by values.
//
// The result of each holds the outputs, [values, heads, tokens, sequences], and then the final states,
// [matrix, heads, sequences]. `result_size` is its number of elements.
#pragma once

#include "reference/work.h"

namespace opdiff {

// Mamba-1 and Mamba-2. With t = softplus(step): state = exp(t * rate) * state + t * write * x; output = read . state.
struct SelectiveScan {
  Tensor states;  // [keys, values, heads, slots]
  Tensor x;       // [values, heads, tokens, sequences]
  Tensor step;    // [heads, tokens, sequences]
  Tensor rate;    // [keys or 1, heads]
  Tensor write;   // [keys, groups, tokens, sequences]. Neighbouring heads share a group.
  Tensor read;    // As `write`.
  Tensor slots;   // [sequences]: where in `states` each starts.
};
Work selective_scan(const SelectiveScan& in, int64_t result_size);

// The matrices are square. Tensors are [width, heads, tokens of all sequences] unless noted.
struct LinearAttention {
  Tensor query, key, value, decay;
  Tensor states;  // [matrix * heads, sequences]
};

// state = decay * state + key * value; output = scale * query . state. A matrix is stored with values fastest.
Work gated_linear_attention(const LinearAttention& in, double scale, int64_t result_size);

// As gated_linear_attention, but output = query . (old state + bonus * key * value). `bonus` is [width, heads].
Work rwkv6(const LinearAttention& in, const Tensor& bonus, int64_t result_size);

// state = decay * state + key * value + direction * (probe . state). A matrix is stored with keys fastest.
Work rwkv7(const LinearAttention& in, const Tensor& probe, const Tensor& direction, int64_t result_size);

// state *= exp(gate); state += beta * key * (value - key . state); output = query . state / sqrt(width).
// The result ends with one set of states for each of the last `snapshots` tokens, with keys fastest. If there are fewer
// tokens, the leading sets are unspecified.
struct GatedDeltaNet {
  Tensor query, key;  // [width, heads that repeat in turn, tokens, sequences that each repeat in a run]
  Tensor value;       // [width, heads, tokens, sequences]
  Tensor gate;        // [width or 1, heads, tokens, sequences]
  Tensor beta;        // [1, heads, tokens, sequences]
  Tensor states;      // [matrix * heads, snapshots, sequences], of which the first snapshot is read.
};
Work gated_delta_net(const GatedDeltaNet& in, int64_t result_size);

}  // namespace opdiff
