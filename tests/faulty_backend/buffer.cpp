#include "faulty_backend/buffer.h"

#include <bit>
#include <cstdint>
#include <cstring>
#include <new>

#include "faulty_backend/abi.h"

namespace opdiff::faulty {
namespace {

constexpr std::size_t alignment = 64;

// Above any mapped address, and below the top byte, which some processors ignore.
constexpr std::uintptr_t device_bit = std::uintptr_t{1} << 54;

constexpr abi::BufferCalls buffer_calls{
    .free = [](ggml_backend_buffer_t buffer) { ::operator delete(buffer->context, std::align_val_t{alignment}); },
    .base =
        [](ggml_backend_buffer_t buffer) {
          return std::bit_cast<void*>(std::bit_cast<std::uintptr_t>(buffer->context) | device_bit);
        },
    .fill = [](ggml_backend_buffer_t, ggml_tensor* tensor, std::uint8_t value, std::size_t offset,
               std::size_t size) { std::memset(host_address(*tensor) + offset, value, size); },
    .write = [](ggml_backend_buffer_t, ggml_tensor* tensor, const void* data, std::size_t offset,
                std::size_t size) { std::memcpy(host_address(*tensor) + offset, data, size); },
    .read = [](ggml_backend_buffer_t, const ggml_tensor* tensor, void* data, std::size_t offset,
               std::size_t size) { std::memcpy(data, host_address(*tensor) + offset, size); },
    .clear = [](ggml_backend_buffer_t buffer,
                std::uint8_t value) { std::memset(buffer->context, value, buffer->size); },
};

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t type, std::size_t size) {
  void* memory = ::operator new(size, std::align_val_t{alignment}, std::nothrow);
  if (memory == nullptr) {
    return nullptr;
  }
  std::memset(memory, 0, size);  // Faults that leave stale values then give the same ones on every run.
  return ggml_backend_buffer_init(type, buffer_calls, memory, size);
}

}  // namespace

ggml_backend_buffer_type_t device_buffer_type(ggml_backend_dev_t device) {
  static ggml_backend_buffer_type type{{
      .name = [](ggml_backend_buffer_type_t self) { return ggml_backend_dev_name(self->device); },
      .allocate = allocate,
      .alignment = [](ggml_backend_buffer_type_t) { return alignment; },
      .device = device,
  }};
  return &type;
}

std::byte* host_address(const ggml_tensor& tensor) {
  return std::bit_cast<std::byte*>(std::bit_cast<std::uintptr_t>(tensor.data) & ~device_bit);
}

}  // namespace opdiff::faulty
