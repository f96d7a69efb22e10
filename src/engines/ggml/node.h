// Translates ggml's nodes into opdiff's terms.
//
// This folder also runs inside programs, on their own version of ggml. So it goes by the names of ops and types, never
// by their numbers, and it lets ggml allocate every tensor that it hands to ggml.
#pragma once

#include <ggml.h>

#include <span>

#include "graph/op.h"

namespace opdiff {

using Nodes = std::span<ggml_tensor* const>;

Nodes nodes_of(ggml_cgraph* graph);

// The tensor whose memory a view looks into, or the tensor itself.
inline const ggml_tensor& owner_of(const ggml_tensor& tensor) {
  return *(tensor.view_src != nullptr ? tensor.view_src : &tensor);
}

bool has_op(const ggml_tensor& node, std::string_view name);

bool is_view(const ggml_tensor& node);

// Views, empty results and nodes that the graph has switched off.
bool computes_nothing(const ggml_tensor& node);

// These two need the ggml that opdiff was built with. The name must be that of a Type.
ggml_type ggml_type_named(std::string_view name);

// The tensor's type, shape and strides, over `data`.
Tensor view_of(const ggml_tensor& tensor, const void* data);

// Names and parameters. The caller fills in the tensors, since it knows where their bytes are.
Op op_of(const ggml_tensor& node);

// Null for an absent source, and for one that only names where the result goes.
const ggml_tensor* input_of(const ggml_tensor& node, int index);

}  // namespace opdiff
