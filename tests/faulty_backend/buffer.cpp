#include "faulty_backend/buffer.h"

#include <bit>
#include <cstdint>
#include <cstring>
#include <new>
#include <set>

#include "faulty_backend/abi.h"
#include "faulty_backend/fault.h"

namespace opdiff::faulty {
namespace {

constexpr std::size_t alignment = 64;

// Above any mapped address, and below the top byte, which some processors ignore.
constexpr std::uintptr_t device_bit = std::uintptr_t{1} << 54;

std::set<const std::byte*>& repacked_weights() {
  static std::set<const std::byte*> addresses;
  return addresses;
}

// Returns `first`, whose `size` bytes are about to be replaced.
std::byte* renew(void* first, std::size_t size) {
  auto* bytes = static_cast<std::byte*>(first);
  auto& repacked = repacked_weights();
  repacked.erase(repacked.lower_bound(bytes), repacked.lower_bound(bytes + size));
  return bytes;
}

void free_buffer(ggml_backend_buffer_t buffer) {
  ::operator delete(renew(buffer->context, buffer->size) - buffer_slack, std::align_val_t{alignment});
}

constexpr abi::BufferCalls buffer_calls{
    .free = free_buffer,
    .base = [](ggml_backend_buffer_t buffer) { return device_address(buffer->context); },
    .fill = [](ggml_backend_buffer_t, ggml_tensor* tensor, std::uint8_t value, std::size_t offset,
               std::size_t size) { std::memset(renew(host_address(*tensor) + offset, size), value, size); },
    .write = [](ggml_backend_buffer_t, ggml_tensor* tensor, const void* data, std::size_t offset,
                std::size_t size) { std::memcpy(renew(host_address(*tensor) + offset, size), data, size); },
    .read = [](ggml_backend_buffer_t, const ggml_tensor* tensor, void* data, std::size_t offset,
               std::size_t size) { std::memcpy(data, host_address(*tensor) + offset, size); },
    .clear = [](ggml_backend_buffer_t buffer,
                std::uint8_t value) { std::memset(renew(buffer->context, buffer->size), value, buffer->size); },
};

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, std::size_t size) {
  const std::size_t whole = size + (2 * buffer_slack);
  void* memory = ::operator new(whole, std::align_val_t{alignment}, std::nothrow);
  if (memory == nullptr) {
    return nullptr;
  }
  std::memset(memory, 0, whole);  // Faults that leave stale values then give the same ones on every run.
  return ggml_backend_buffer_init(type, buffer_calls, static_cast<std::byte*>(memory) + buffer_slack, size);
}

std::size_t allocated_size(ggml_backend_buffer_type_t /*type*/, const ggml_tensor* tensor) {
  std::size_t size = ggml_nbytes(tensor);
  for (const Fault* fault : planted_faults()) {
    size += fault->padding != nullptr ? fault->padding(*tensor) : 0;
  }
  return size;
}

}  // namespace

ggml_backend_buffer_type_t device_buffer_type(ggml_backend_dev_t device) {
  static ggml_backend_buffer_type type{{
      .name = [](ggml_backend_buffer_type_t self) { return ggml_backend_dev_name(self->device); },
      .allocate = allocate,
      .alignment = [](ggml_backend_buffer_type_t) { return alignment; },
      .allocated_size = allocated_size,
      .device = device,
  }};
  return &type;
}

std::byte* host_address(const ggml_tensor& tensor) {
  return std::bit_cast<std::byte*>(std::bit_cast<std::uintptr_t>(tensor.data) & ~device_bit);
}

void* device_address(void* host) { return std::bit_cast<void*>(std::bit_cast<std::uintptr_t>(host) | device_bit); }

bool mark_repacked(const std::byte* weights) { return repacked_weights().insert(weights).second; }

}  // namespace opdiff::faulty
