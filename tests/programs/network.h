#pragma once

#include <ggml-backend.h>

#include <cmath>
#include <cstring>
#include <vector>

// A graph of four ops and a view: MUL_MAT "product", RMS_NORM "norm", SCALE "scaled" in place, and ROPE "result".
struct Network {
  static constexpr int width = 64;
  static constexpr int tokens = 3;

  // With no backend, the tensors lie in the context's own memory.
  explicit Network(ggml_backend_t backend)
      : context(ggml_init({.mem_size = 1 << 20, .no_alloc = backend != nullptr})), graph(ggml_new_graph(context)) {
    ggml_tensor* weights = ggml_new_tensor_2d(context, GGML_TYPE_F16, width, width);
    ggml_tensor* input = ggml_new_tensor_2d(context, GGML_TYPE_F32, width, tokens);
    ggml_tensor* positions = ggml_new_tensor_1d(context, GGML_TYPE_I32, tokens);
    ggml_tensor* product = ggml_set_name(ggml_mul_mat(context, weights, input), "product");
    ggml_tensor* norm = ggml_set_name(ggml_rms_norm(context, product, 1e-5F), "norm");
    ggml_tensor* scaled = ggml_set_name(ggml_scale_inplace(context, norm, 0.5F), "scaled");
    ggml_tensor* heads = ggml_set_name(ggml_reshape_3d(context, scaled, width / 2, 2, tokens), "heads");
    result = ggml_set_name(ggml_rope(context, heads, positions, width / 2, 0), "result");
    ggml_build_forward_expand(graph, result);
    if (backend != nullptr) ggml_backend_alloc_ctx_tensors(context, backend);
    fill<ggml_fp16_t>(weights, [](float i) { return ggml_fp32_to_fp16(std::sin(i * i)); });
    fill<float>(input, [](float i) { return std::cos(i); });
    fill<int32_t>(positions, [](float i) { return static_cast<int32_t>(i); });
  }

  template <typename Element>
  static void fill(ggml_tensor* tensor, Element (*value)(float)) {
    std::vector<Element> values(ggml_nelements(tensor));
    for (size_t i = 0; i < values.size(); ++i) values[i] = value(static_cast<float>(i));
    if (tensor->buffer != nullptr) return ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
    std::memcpy(tensor->data, values.data(), ggml_nbytes(tensor));
  }

  float last_value() const {
    const size_t offset = ggml_nbytes(result) - sizeof(float);
    float value = 0;
    if (result->buffer == nullptr) return static_cast<float*>(result->data)[offset / sizeof value];
    ggml_backend_tensor_get(result, &value, offset, sizeof value);
    return value;
  }

  ggml_context* context;
  ggml_cgraph* graph;
  ggml_tensor* result;
};
