#pragma once

#include <ggml-backend.h>

#include <string>

namespace opdiff {

// A backend lasts from job to job, with the shaders that it has compiled. Throws Error if there is no such device.
ggml_backend_t backend_named(const std::string& device);

// 0 is every core. A backend that has no threads to set is left alone.
void set_threads(ggml_backend_t backend, int threads);

}  // namespace opdiff
