#pragma once

#include <ggml-backend.h>

#include <string>

#include "engines/ggml/about.h"
#include "engines/job.h"

namespace opdiff {

// ggml hides a software Vulkan driver such as lavapipe unless a variable names it before ggml starts. So if `wanted`
// is missing and Vulkan shows no device, this sets the variable and starts the program again.
void load_backends(const std::string& wanted, char** arguments);

// Ignores letter case. Throws Error, listing the devices that exist.
ggml_backend_dev_t device_named(const std::string& name);

Device describe_device(ggml_backend_dev_t device);
Devices describe_devices();

}  // namespace opdiff
