// For builds without Vulkan's headers.
#include "engines/host/vulkan_driver.h"

namespace opdiff {

std::string vulkan_driver(const std::string&) { return {}; }

}  // namespace opdiff
