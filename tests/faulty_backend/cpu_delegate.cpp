#include "faulty_backend/cpu_delegate.h"

#include "faulty_backend/abi.h"

namespace opdiff::faulty {

CpuDelegate::CpuDelegate(ggml_backend_dev_t cpu)
    : backend_(ggml_backend_dev_init(cpu, nullptr)),
      context_(ggml_init({.mem_size = ggml_graph_overhead_custom(1, false), .mem_buffer = nullptr, .no_alloc = true})),
      graph_(ggml_new_graph_custom(context_.get(), 1, false)) {
  // Starting threads for every node costs more than the small test models gain from them.
  void* set_threads =
      ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu), "ggml_backend_set_n_threads");
  reinterpret_cast<ggml_backend_set_n_threads_t>(set_threads)(backend_.get(), 1);
}

ggml_status CpuDelegate::compute(ggml_tensor& node) {
  ggml_graph_clear(graph_);
  ggml_graph_add_node(graph_, &node);
  // Not ggml_backend_graph_compute: a tool that hooks it must not see the inside of this device.
  return backend_->compute(backend_.get(), graph_);
}

}  // namespace opdiff::faulty
