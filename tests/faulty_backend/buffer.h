// Device memory. It lives on the host, but tensors hold addresses that cannot be dereferenced, so a caller that
// skips ggml_backend_tensor_get crashes here as it would on a real GPU.
#pragma once

#include <ggml-backend.h>

#include <cstddef>

namespace opdiff::faulty {

ggml_backend_buffer_type_t device_buffer_type(ggml_backend_dev_t device);

// Where the data of a tensor in a device buffer really is.
std::byte* host_address(const ggml_tensor& tensor);

}  // namespace opdiff::faulty
