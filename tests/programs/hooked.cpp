// opdiff_hooked_program DEVICE [DISGUISE]: computes one graph through opdiff/hook.h, as a static build would.
// A disguise makes its ggml look like another version to opdiff.
#include <opdiff/hook.h>

#include <string_view>

#include "network.h"

namespace {

std::string_view disguise;

const char* name_in_another_place(const ggml_tensor* tensor) { return tensor->name + sizeof(void*); }

const char* renamed_type(ggml_type type) { return type == GGML_TYPE_F16 ? "f15" : ggml_type_name(type); }

opdiff_function find_disguised(const char* name, opdiff_function sibling) {
  const std::string_view wanted = name;
  if (disguise == "layout" && wanted == "ggml_get_name")
    return reinterpret_cast<opdiff_function>(name_in_another_place);
  if (disguise == "type" && wanted == "ggml_type_name") return reinterpret_cast<opdiff_function>(renamed_type);
  return disguise == wanted ? nullptr : opdiff_find_linked(name, sibling);
}

}  // namespace

int main(int count, char** arguments) {
  if (const char* module = getenv("GGML_BACKEND_PATH")) ggml_backend_load(module);
  ggml_backend_t backend = ggml_backend_init_by_name(arguments[1], nullptr);
  const Network network(backend);
  if (count == 2) return OPDIFF_WATCHED(ggml_backend_graph_compute)(backend, network.graph);
  disguise = arguments[2];
  const opdiff_function compute = opdiff_replace(
      "ggml_backend_graph_compute", reinterpret_cast<opdiff_function>(ggml_backend_graph_compute), find_disguised);
  return reinterpret_cast<decltype(&ggml_backend_graph_compute)>(compute)(backend, network.graph);
}
