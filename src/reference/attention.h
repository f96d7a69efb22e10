#pragma once

#include "reference/arithmetic.h"
#include "reference/softmax.h"

namespace opdiff {

// softmax(logits(query . key)) . value as one op. Neighbouring heads and batches share keys and values.
struct Attention {
  Tensor query;  // [key size, queries, heads, batches]
  Tensor key;    // [key size, keys, key heads, key batches]
  Tensor value;  // [value size, keys, value heads, value batches]
  Logits logits;
  bool float32_scores = false;  // The op asks that query . key be summed in float32.
  double score_error = 0;       // What query . key inherits, where the op itself has computed them.
  bool heads_are_outer = false;
};

// The result is [value size, heads, queries, batches], or [value size, queries, heads, batches] if heads are outer.
Work attention(Attention inputs, Arithmetic arithmetic);

}  // namespace opdiff
