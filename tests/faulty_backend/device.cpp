// Registers the device Faulty0 with ggml.
#include <cstdio>
#include <cstdlib>
#include <print>
#include <utility>
#include <vector>

#include "faulty_backend/abi.h"
#include "faulty_backend/buffer.h"
#include "faulty_backend/cpu_delegate.h"
#include "faulty_backend/fault.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

constexpr const char* device_name = "Faulty0";
constexpr std::size_t advertised_memory = std::size_t{8} << 30;

std::vector<const Fault*>& planted_faults() {
  static std::vector<const Fault*> faults;
  return faults;
}

ggml_backend_dev_t cpu_device() { return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU); }

ggml_status compute_graph(ggml_backend_t backend, ggml_cgraph* graph) {
  auto& cpu = *static_cast<CpuDelegate*>(backend->context);
  for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
    const ggml_tensor* tensor = ggml_graph_node(graph, i);
    if (ggml_is_empty(tensor) || (tensor->flags & GGML_TENSOR_FLAG_COMPUTE) == 0) {
      continue;
    }
    if (const ggml_status status = Node(*tensor, planted_faults(), cpu).compute(); status != GGML_STATUS_SUCCESS) {
      return status;
    }
  }
  return GGML_STATUS_SUCCESS;
}

void free_backend(ggml_backend_t backend) {
  delete static_cast<CpuDelegate*>(backend->context);
  delete backend;
}

ggml_backend_t new_backend(ggml_backend_dev_t device, const char* /*parameters*/) {
  static ggml_guid guid = "opdiff-faulty-0";
  return new ggml_backend{{
      .guid = &guid,
      .name = [](ggml_backend_t) { return device_name; },
      .free = free_backend,
      .compute = compute_graph,
      .device = device,
      .context = new CpuDelegate(cpu_device()),
  }};
}

void describe(ggml_backend_dev_t device, ggml_backend_dev_props* properties) {
  *properties = {};
  properties->name = device->name(device);
  properties->description = device->description(device);
  properties->type = device->type(device);
  device->memory(device, &properties->memory_free, &properties->memory_total);
}

ggml_backend_dev_t only_device(ggml_backend_reg_t registry, std::size_t /*index*/) {
  static ggml_backend_device device{{
      .name = [](ggml_backend_dev_t) { return device_name; },
      .description = [](ggml_backend_dev_t) { return "test device with planted bugs"; },
      .memory = [](ggml_backend_dev_t, std::size_t* free, std::size_t* total) { *free = *total = advertised_memory; },
      .type = [](ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_GPU; },
      .properties = describe,
      .new_backend = new_backend,
      .buffer_type = device_buffer_type,
      .supports_op = [](ggml_backend_dev_t,
                        const ggml_tensor* op) { return ggml_backend_dev_supports_op(cpu_device(), op); },
      .supports_buffer_type = [](ggml_backend_dev_t self,
                                 ggml_backend_buffer_type_t type) { return type->device == self; },
      .registry = registry,
  }};
  return &device;
}

}  // namespace

// ggml's loader calls this. On null it reports that the library failed to initialise, and registers no device.
extern "C" [[gnu::visibility("default")]] ggml_backend_reg_t ggml_backend_init() {
  static ggml_backend_reg registry{{
      .name = [](ggml_backend_reg_t) { return "Faulty"; },
      .device_count = [](ggml_backend_reg_t) { return std::size_t{1}; },
      .device = only_device,
  }};
  const char* names = std::getenv("OPDIFF_FAULTS");
  auto faults = find_faults(names != nullptr ? names : "");
  if (!faults) {
    std::println(stderr, "OPDIFF_FAULTS: {}", faults.error());
    return nullptr;
  }
  planted_faults() = std::move(*faults);
  return &registry;
}

}  // namespace opdiff::faulty
