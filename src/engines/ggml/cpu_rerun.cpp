#include "engines/ggml/cpu_rerun.h"

#include <ggml-cpp.h>

#include <algorithm>

namespace opdiff {
namespace {

ggml_tensor leaf_like(const ggml_tensor& tensor, void* data) {
  ggml_tensor leaf{.type = tensor.type, .data = data};
  std::ranges::copy(tensor.ne, leaf.ne);
  std::ranges::copy(tensor.nb, leaf.nb);
  return leaf;
}

}  // namespace

bool rerun_on_cpu(ggml_backend_t cpu, const ggml_tensor& node, const std::array<void*, GGML_MAX_SRC>& inputs,
                  void* output) {
  ggml_tensor twin = leaf_like(node, output);
  twin.op = node.op;
  twin.flags = GGML_TENSOR_FLAG_COMPUTE;
  std::ranges::copy(node.op_params, twin.op_params);
  std::array<ggml_tensor, GGML_MAX_SRC> sources{};
  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    if (node.src[i] == nullptr) continue;
    sources[i] = leaf_like(*node.src[i], inputs[i] != nullptr ? inputs[i] : output);
    twin.src[i] = &sources[i];
  }
  if (!ggml_backend_supports_op(cpu, &twin)) return false;

  const ggml_context_ptr context(ggml_init({.mem_size = ggml_graph_overhead(), .no_alloc = true}));
  ggml_cgraph* graph = ggml_new_graph(context.get());
  ggml_graph_add_node(graph, &twin);
  return ggml_backend_graph_compute(cpu, graph) == GGML_STATUS_SUCCESS;
}

}  // namespace opdiff
