#pragma once

#include <string>

namespace opdiff {

// The name and version of the driver of the Vulkan device with this name, which ggml does not tell. Empty if unknown.
std::string vulkan_driver(const std::string& device_name);

}  // namespace opdiff
