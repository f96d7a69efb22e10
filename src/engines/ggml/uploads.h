#pragma once

#include <ggml-backend.h>

#include <cstddef>
#include <map>
#include <mutex>
#include <vector>

namespace opdiff {

// The CPU's repacking buffers keep a layout of their own, and reading from them crashes.
bool can_read_back(const ggml_tensor& tensor);

// What was uploaded to the tensors that cannot be read back. Any thread may use it.
class Uploads {
 public:
  void remember(const ggml_tensor& tensor, const void* data, size_t offset, size_t size);
  void forget(ggml_backend_buffer_t buffer);
  // Copies the bytes of a tensor, or of a view of one. False if they are not all known.
  bool read(const ggml_tensor& tensor, std::byte* to) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<ggml_backend_buffer_t, const void*>, std::vector<std::byte>> bytes_;
};

}  // namespace opdiff
