#include "engines/host/devices.h"

#include <unistd.h>

#include <cstdlib>

#include "engines/host/vulkan_driver.h"

namespace opdiff {

void load_backends(const std::string& wanted, char** arguments) {
  constexpr const char* visible_devices = "GGML_VK_VISIBLE_DEVICES";
  ggml_backend_load_all();
  if (ggml_backend_dev_by_name(wanted.c_str()) != nullptr || std::getenv(visible_devices) != nullptr) return;
  ggml_backend_reg_t vulkan = ggml_backend_reg_by_name("Vulkan");
  if (vulkan == nullptr || ggml_backend_reg_dev_count(vulkan) > 0) return;
  setenv(visible_devices, "0", 1);
  execv(arguments[0], arguments);
}

ggml_backend_dev_t device_named(const std::string& name) {
  if (ggml_backend_dev_t device = ggml_backend_dev_by_name(name.c_str())) return device;
  return ggml_backend_dev_by_name(describe_devices().named(name).name.c_str());
}

Device describe_device(ggml_backend_dev_t device) {
  Device described = as_ggml_describes(device);
  if (std::string_view(ggml_backend_reg_name(ggml_backend_dev_backend_reg(device))) == "Vulkan")
    described.driver = vulkan_driver(described.description);
  return described;
}

Devices describe_devices() {
  Devices devices{.library = library_version()};
  for (size_t i = 0; i < ggml_backend_dev_count(); ++i)
    devices.list.push_back(describe_device(ggml_backend_dev_get(i)));
  return devices;
}

}  // namespace opdiff
