// The layouts through which ggml calls a backend, as of ggml 0.12. ggml does not install its header for them.
// Optional entries that this backend leaves null are declared only as padding.
#pragma once

#include <ggml-backend.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace opdiff::faulty::abi {

constexpr int version = 2;

template <std::size_t Count>
using Unused = std::array<void (*)(), Count>;

struct BufferType {
  const char* (*name)(ggml_backend_buffer_type_t);
  ggml_backend_buffer_t (*allocate)(ggml_backend_buffer_type_t, std::size_t size);
  std::size_t (*alignment)(ggml_backend_buffer_type_t);
  Unused<1> largest_size{};
  std::size_t (*allocated_size)(ggml_backend_buffer_type_t, const ggml_tensor*);
  Unused<1> is_host{};
  ggml_backend_dev_t device;
  void* context = nullptr;
};

struct BufferCalls {
  void (*free)(ggml_backend_buffer_t);
  void* (*base)(ggml_backend_buffer_t);
  Unused<1> init_tensor{};
  void (*fill)(ggml_backend_buffer_t, ggml_tensor*, std::uint8_t value, std::size_t offset, std::size_t size);
  void (*write)(ggml_backend_buffer_t, ggml_tensor*, const void* data, std::size_t offset, std::size_t size);
  void (*read)(ggml_backend_buffer_t, const ggml_tensor*, void* data, std::size_t offset, std::size_t size);
  Unused<3> strided_and_device_copies{};
  void (*clear)(ggml_backend_buffer_t, std::uint8_t value);
  Unused<1> reset{};
};

struct Buffer {
  BufferCalls calls;
  ggml_backend_buffer_type_t type;
  void* context;
  std::size_t size;
  ggml_backend_buffer_usage usage;
};

struct Backend {
  ggml_guid_t guid;
  const char* (*name)(ggml_backend_t);
  void (*free)(ggml_backend_t);
  Unused<6> asynchronous_copies{};
  Unused<4> plans{};
  ggml_status (*compute)(ggml_backend_t, ggml_cgraph*);
  Unused<2> events{};
  void (*optimize)(ggml_backend_t, ggml_cgraph*);
  ggml_backend_dev_t device;
  void* context;
};

struct Device {
  const char* (*name)(ggml_backend_dev_t);
  const char* (*description)(ggml_backend_dev_t);
  void (*memory)(ggml_backend_dev_t, std::size_t* free, std::size_t* total);
  enum ggml_backend_dev_type (*type)(ggml_backend_dev_t);
  void (*properties)(ggml_backend_dev_t, ggml_backend_dev_props*);
  ggml_backend_t (*new_backend)(ggml_backend_dev_t, const char* parameters);
  ggml_backend_buffer_type_t (*buffer_type)(ggml_backend_dev_t);
  Unused<2> host_buffers{};
  bool (*supports_op)(ggml_backend_dev_t, const ggml_tensor*);
  bool (*supports_buffer_type)(ggml_backend_dev_t, ggml_backend_buffer_type_t);
  Unused<4> offload_and_events{};
  ggml_backend_reg_t registry;
  void* context = nullptr;
};

struct Registry {
  int api_version = version;
  const char* (*name)(ggml_backend_reg_t);
  std::size_t (*device_count)(ggml_backend_reg_t);
  ggml_backend_dev_t (*device)(ggml_backend_reg_t, std::size_t index);
  void* (*extension)(ggml_backend_reg_t, const char* name);
  void* context = nullptr;
};

// The start of ggml_cgraph. `use_counts` follows the slots of an open-addressed set of the whole graph's tensors.
struct Graph {
  int capacity;
  int node_count;
  int leaf_count;
  ggml_tensor** nodes;
  std::array<ggml_tensor**, 3> gradients_and_leaves;
  std::int32_t* use_counts;
  std::size_t slot_count;
  std::uint32_t* occupied_slots;
  ggml_tensor** slots;
};

}  // namespace opdiff::faulty::abi

// These complete the types that ggml's public header leaves opaque, so the names are ggml's.
struct ggml_backend_buffer_type : opdiff::faulty::abi::BufferType {};
struct ggml_backend_buffer : opdiff::faulty::abi::Buffer {};
struct ggml_backend : opdiff::faulty::abi::Backend {};
struct ggml_backend_device : opdiff::faulty::abi::Device {};
struct ggml_cgraph : opdiff::faulty::abi::Graph {};
struct ggml_backend_reg : opdiff::faulty::abi::Registry {};

extern "C" ggml_backend_buffer_t ggml_backend_buffer_init(ggml_backend_buffer_type_t type,
                                                          opdiff::faulty::abi::BufferCalls calls, void* context,
                                                          std::size_t size);
