// What ggml says about itself and its devices.
#pragma once

#include <ggml-backend.h>

#include <string>

#include "graph/op_stream.h"

namespace opdiff {

std::string device_kind(ggml_backend_dev_t device);
// ggml does not know the driver, so that field holds what the backend was built with.
Device as_ggml_describes(ggml_backend_dev_t device);
std::string library_version();

}  // namespace opdiff
