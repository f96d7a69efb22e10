#include "engines/ggml/uploads.h"

#include <cstring>

#include "engines/ggml/node.h"

namespace opdiff {

bool can_read_back(const ggml_tensor& tensor) {
  ggml_backend_buffer_t buffer = owner_of(tensor).buffer;
  if (buffer == nullptr || ggml_backend_buffer_is_host(buffer)) return true;
  ggml_backend_dev_t device = ggml_backend_buft_get_device(ggml_backend_buffer_get_type(buffer));
  return device == nullptr || ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU;
}

void Uploads::remember(const ggml_tensor& tensor, const void* data, size_t offset, size_t size) {
  if (size == 0 || can_read_back(tensor)) return;
  const ggml_tensor& owner = owner_of(tensor);
  const size_t start = tensor.view_offs + offset;
  const std::scoped_lock lock(mutex_);
  std::vector<std::byte>& known = bytes_[{owner.buffer, owner.data}];
  if (start > known.size()) return;  // Only an unbroken run of bytes from the first is kept.
  if (start + size > known.size()) known.resize(start + size);
  std::memcpy(known.data() + start, data, size);
}

void Uploads::forget(ggml_backend_buffer_t buffer) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(bytes_, [&](const auto& entry) { return entry.first.first == buffer; });
}

bool Uploads::read(const ggml_tensor& tensor, std::byte* to) const {
  const ggml_tensor& owner = owner_of(tensor);
  const std::scoped_lock lock(mutex_);
  const auto found = bytes_.find({owner.buffer, owner.data});
  if (found == bytes_.end() || tensor.view_offs + ggml_nbytes(&tensor) > found->second.size()) return false;
  std::memcpy(to, found->second.data() + tensor.view_offs, ggml_nbytes(&tensor));
  return true;
}

}  // namespace opdiff
