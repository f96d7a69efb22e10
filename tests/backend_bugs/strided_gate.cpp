// Gates ones by the left half of a matrix, with ggml alone. Prints how many results are wrong.
//
//   opdiff_strided_gate DEVICE
#include <ggml-backend.h>
#include <ggml-cpp.h>

#include <cstdio>
#include <vector>

int main(int count, char** arguments) {
  ggml_backend_load_all();
  const ggml_backend_ptr device(count == 2 ? ggml_backend_init_by_name(arguments[1], nullptr) : nullptr);
  if (!device) return std::fputs("usage: opdiff_strided_gate DEVICE\n", stderr), 2;

  constexpr int64_t width = 64;
  constexpr int64_t rows = 4;
  const ggml_context_ptr owner(ggml_init({.mem_size = 1 << 20, .no_alloc = true}));
  ggml_tensor* wide = ggml_new_tensor_2d(owner.get(), GGML_TYPE_F32, 2 * width, rows);
  ggml_tensor* values = ggml_new_tensor_2d(owner.get(), GGML_TYPE_F32, width, rows);
  ggml_tensor* gated =
      ggml_reglu_split(owner.get(), ggml_view_2d(owner.get(), wide, width, rows, wide->nb[1], 0), values);
  if (!ggml_backend_supports_op(device.get(), gated)) return std::puts("0"), 0;
  const ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors(owner.get(), device.get()));

  // The gates are 1, so each result is its value, and that is its own index.
  std::vector<float> numbers(width * rows);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(i);
  ggml_backend_tensor_set(wide, std::vector(2 * width * rows, 1.0F).data(), 0, ggml_nbytes(wide));
  ggml_backend_tensor_set(values, numbers.data(), 0, ggml_nbytes(values));
  ggml_cgraph* graph = ggml_new_graph(owner.get());
  ggml_build_forward_expand(graph, gated);
  if (ggml_backend_graph_compute(device.get(), graph) != GGML_STATUS_SUCCESS) return 1;

  std::vector<float> results(numbers.size());
  ggml_backend_tensor_get(gated, results.data(), 0, ggml_nbytes(gated));
  int wrong = 0;
  for (size_t i = 0; i < results.size(); ++i) wrong += results[i] != numbers[i];
  std::printf("%d\n", wrong);
}
