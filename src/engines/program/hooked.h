#pragma once

#include <ggml-backend.h>
#include <ggml-cpu.h>

// The functions that have stand-ins, each with its number of parameters. Every way to compute a graph is here, even
// where one calls another, since a compiler or linker may have bound that call inside ggml.
#define OPDIFF_HOOKED_FUNCTIONS(X)             \
  X(ggml_backend_sched_graph_compute, 2)       \
  X(ggml_backend_sched_graph_compute_async, 2) \
  X(ggml_backend_graph_compute, 2)             \
  X(ggml_backend_graph_compute_async, 2)       \
  X(ggml_backend_graph_plan_compute, 2)        \
  X(ggml_graph_compute, 2)                     \
  X(ggml_graph_compute_with_ctx, 3)            \
  X(ggml_backend_graph_plan_create, 2)         \
  X(ggml_backend_graph_plan_free, 2)           \
  X(ggml_backend_sched_set_eval_callback, 3)   \
  X(ggml_backend_sched_alloc_graph, 2)         \
  X(ggml_backend_sched_free, 1)                \
  X(ggml_backend_tensor_set, 4)                \
  X(ggml_backend_buffer_free, 1)
