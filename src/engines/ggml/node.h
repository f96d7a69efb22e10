// Translates ggml's nodes into opdiff's terms.
#pragma once

#include <ggml.h>

#include "graph/op.h"

namespace opdiff {

// Views, empty results and nodes that the graph has switched off.
bool computes_nothing(const ggml_tensor& node);

// The name must be that of a Type.
ggml_type ggml_type_named(std::string_view name);

// The tensor's type, shape and strides, over `data`.
Tensor view_of(const ggml_tensor& tensor, const void* data);

// Names and parameters. The caller fills in the tensors, since it knows where their bytes are.
Op op_of(const ggml_tensor& node);

// Null for an absent source, and for one that only names where the result goes.
const ggml_tensor* input_of(const ggml_tensor& node, int index);

}  // namespace opdiff
