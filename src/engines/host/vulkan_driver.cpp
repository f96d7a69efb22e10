#include "engines/host/vulkan_driver.h"

#include <vulkan/vulkan_core.h>

#include <vector>

namespace opdiff {

std::string vulkan_driver(const std::string& device_name) {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo request{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  VkInstance instance = nullptr;
  if (vkCreateInstance(&request, nullptr, &instance) != VK_SUCCESS) return {};
  uint32_t count = 0;
  vkEnumeratePhysicalDevices(instance, &count, nullptr);
  std::vector<VkPhysicalDevice> devices(count);
  vkEnumeratePhysicalDevices(instance, &count, devices.data());

  std::string text;
  for (VkPhysicalDevice device : devices) {
    VkPhysicalDeviceDriverProperties driver{};
    driver.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES;
    VkPhysicalDeviceProperties2 properties{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &driver};
    vkGetPhysicalDeviceProperties2(device, &properties);
    if (text.empty() && device_name == properties.properties.deviceName) {
      text = std::string(driver.driverName) + " " + driver.driverInfo;
    }
  }
  vkDestroyInstance(instance, nullptr);
  return text;
}

}  // namespace opdiff
