// Writes threes into a state and then reads the state, with ggml alone. Prints what it read.
//
//   opdiff_reordered_state DEVICE
#include <ggml-backend.h>
#include <ggml-cpp.h>

#include <array>
#include <cstdio>
#include <vector>

int main(int count, char** arguments) {
  ggml_backend_load_all();
  const ggml_backend_ptr device(count == 2 ? ggml_backend_init_by_name(arguments[1], nullptr) : nullptr);
  const ggml_backend_ptr cpu(ggml_backend_init_by_name("CPU", nullptr));
  if (!device) return std::fputs("usage: opdiff_reordered_state DEVICE\n", stderr), 2;

  constexpr int64_t width = 64;
  const ggml_context_ptr leaves(ggml_init({.mem_size = 1 << 20, .no_alloc = true}));
  ggml_tensor* state = ggml_new_tensor_1d(leaves.get(), GGML_TYPE_F32, width);
  ggml_tensor* ones = ggml_dup_tensor(leaves.get(), state);
  ggml_tensor* row = ggml_new_tensor_1d(leaves.get(), GGML_TYPE_I32, 1);
  const ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors(leaves.get(), device.get()));
  ggml_backend_buffer_clear(buffer.get(), 0);
  ggml_backend_tensor_set(ones, std::vector(width, 1.0F).data(), 0, ggml_nbytes(ones));

  // As llama.cpp does, this orders the write before the read only by adding it to the graph first.
  const ggml_context_ptr owner(ggml_init({.mem_size = 1 << 20, .no_alloc = true}));
  ggml_context* context = owner.get();
  ggml_cgraph* graph = ggml_new_graph(context);
  ggml_tensor* threes = ggml_scale(context, ggml_sqr(context, ones), 3);
  ggml_build_forward_expand(graph, ggml_cpy(context, threes, ggml_view_1d(context, state, width, 0)));
  ggml_tensor* read = ggml_get_rows(context, state, row);
  ggml_set_output(read);
  ggml_build_forward_expand(graph, read);

  std::array backends{device.get(), cpu.get()};
  const ggml_backend_sched_ptr scheduler(ggml_backend_sched_new(backends.data(), nullptr, 2, 64, false, false));
  if (ggml_backend_sched_graph_compute(scheduler.get(), graph) != GGML_STATUS_SUCCESS) return 1;
  float value = 0;
  ggml_backend_tensor_get(read, &value, 0, sizeof value);
  std::printf("%g\n", value);
}
