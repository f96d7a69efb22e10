// Device memory. It lives on the host, but tensors hold addresses that cannot be dereferenced, so a caller that
// skips ggml_backend_tensor_get crashes here as it would on a real GPU.
#pragma once

#include <ggml-backend.h>

#include <cstddef>

namespace opdiff::faulty {

// Each buffer has this many spare bytes at both ends, so that a kernel that strays no further leaves the heap alone.
constexpr std::size_t buffer_slack = std::size_t{64} << 10;

ggml_backend_buffer_type_t device_buffer_type(ggml_backend_dev_t device);

// Where the data of a tensor in a device buffer really is.
std::byte* host_address(const ggml_tensor& tensor);
void* device_address(void* host);

// Notes that a kernel has given the weights at this host address a layout of its own, and says whether that is news.
// An upload to the address, or the end of its buffer, removes the note.
bool mark_repacked(const std::byte* weights);

}  // namespace opdiff::faulty
