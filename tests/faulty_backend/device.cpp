// Registers the device Faulty0 with ggml.
#include <cstdio>
#include <cstdlib>
#include <print>
#include <string_view>
#include <utility>

#include "faulty_backend/abi.h"
#include "faulty_backend/buffer.h"
#include "faulty_backend/cpu_delegate.h"
#include "faulty_backend/fault.h"
#include "faulty_backend/graph.h"
#include "faulty_backend/group.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

constexpr const char* device_name = "Faulty0";
constexpr std::size_t advertised_memory = std::size_t{8} << 30;

ggml_backend_dev_t cpu_device() { return ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU); }

// Returns how many nodes from `first` on have run as one group, which is 0 if no planted fusion takes them.
std::size_t compute_fused(const ggml_cgraph& graph, std::size_t first, CpuDelegate& cpu) {
  for (const Fault* fault : planted_faults()) {
    if (const Fusion& fusion = fault->fusion; fusion.kernel != nullptr && can_fuse(graph, first, fusion)) {
      if (Group group(nodes_of(graph).subspan(first, fusion.nodes.size()), fusion, cpu); fusion.kernel(group)) {
        return fusion.nodes.size();
      }
    }
  }
  return 0;
}

ggml_status compute_graph(ggml_backend_t backend, ggml_cgraph* graph) {
  auto& cpu = *static_cast<CpuDelegate*>(backend->context);
  const auto nodes = nodes_of(*graph);
  for (std::size_t i = 0; i < nodes.size();) {
    if (const std::size_t fused = compute_fused(*graph, i, cpu); fused > 0) {
      i += fused;
    } else if (const ggml_tensor& tensor = *nodes[i++]; is_to_run(tensor)) {
      if (const ggml_status status = Node(tensor, planted_faults(), cpu).compute(); status != GGML_STATUS_SUCCESS) {
        return status;
      }
    }
  }
  return GGML_STATUS_SUCCESS;
}

void optimize_graph(ggml_backend_t /*backend*/, ggml_cgraph* graph) {
  for (const Fault* fault : planted_faults()) {
    if (fault->reorder != nullptr) {
      fault->reorder(nodes_of(*graph));
    }
  }
}

void set_threads(ggml_backend_t backend, int count) {
  static_cast<CpuDelegate*>(backend->context)->requested_threads = count;
}

void* find_extension(ggml_backend_reg_t /*registry*/, const char* name) {
  return std::string_view(name) == "ggml_backend_set_n_threads" ? reinterpret_cast<void*>(set_threads) : nullptr;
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
      .optimize = optimize_graph,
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
      .extension = find_extension,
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
