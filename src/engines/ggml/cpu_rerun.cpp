#include "engines/ggml/cpu_rerun.h"

#include <algorithm>

#include "engines/ggml/small_graph.h"

namespace opdiff {
namespace {

ggml_tensor* leaf_like(ggml_context* context, const ggml_tensor& tensor, void* data) {
  ggml_tensor* leaf = ggml_new_tensor_4d(context, tensor.type, tensor.ne[0], tensor.ne[1], tensor.ne[2], tensor.ne[3]);
  std::ranges::copy(tensor.nb, leaf->nb);
  leaf->data = data;
  return leaf;
}

}  // namespace

bool rerun_on_cpu(ggml_backend_t cpu, const ggml_tensor& node, const std::array<void*, GGML_MAX_SRC>& inputs,
                  void* output) {
  const ggml_context_ptr context = small_context();
  ggml_tensor* twin = leaf_like(context.get(), node, output);
  twin->op = node.op;
  twin->flags = GGML_TENSOR_FLAG_COMPUTE;
  std::ranges::copy(node.op_params, twin->op_params);
  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    if (node.src[i] == nullptr) continue;
    twin->src[i] = leaf_like(context.get(), *node.src[i], inputs[i] != nullptr ? inputs[i] : output);
  }
  return ggml_backend_supports_op(cpu, twin) &&
         ggml_backend_graph_compute(cpu, graph_of_one(context, twin)) == GGML_STATUS_SUCCESS;
}

}  // namespace opdiff
