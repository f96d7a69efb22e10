// For builds without Vulkan's headers.
#include "engines/llama/vulkan_driver.h"

namespace opdiff {

std::string vulkan_driver(const std::string&) { return {}; }

}  // namespace opdiff
