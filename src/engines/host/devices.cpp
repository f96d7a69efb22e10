#include "engines/host/devices.h"

#include <unistd.h>

#include <cstdlib>

#include "base/text.h"
#include "engines/host/vulkan_driver.h"

namespace opdiff {
namespace {

// What the backend was built with, such as the CPU's instruction sets.
std::string build_features(ggml_backend_reg_t backend) {
  const auto get = reinterpret_cast<ggml_backend_get_features_t>(
      ggml_backend_reg_get_proc_address(backend, "ggml_backend_get_features"));
  std::vector<std::string> names;
  for (const ggml_backend_feature* feature = get != nullptr ? get(backend) : nullptr; feature && feature->name;
       ++feature) {
    names.push_back(feature->name + (std::string_view(feature->value) == "1" ? "" : "=" + std::string(feature->value)));
  }
  return joined(names, " ");
}

}  // namespace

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

std::string device_kind(ggml_backend_dev_t device) {
  const enum ggml_backend_dev_type type = ggml_backend_dev_type(device);
  return type == GGML_BACKEND_DEVICE_TYPE_CPU ? "cpu" : type == GGML_BACKEND_DEVICE_TYPE_ACCEL ? "accelerator" : "gpu";
}

Device describe_device(ggml_backend_dev_t device) {
  std::string description = ggml_backend_dev_description(device);
  description.erase(description.find_last_not_of(' ') + 1);
  ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(device);
  const bool is_vulkan = std::string_view(ggml_backend_reg_name(backend)) == "Vulkan";
  return {ggml_backend_dev_name(device), device_kind(device), description,
          is_vulkan ? vulkan_driver(description) : build_features(backend)};
}

std::string library_version() { return std::string("ggml ") + ggml_version() + " (commit " + ggml_commit() + ")"; }

Devices describe_devices() {
  Devices devices{.library = library_version()};
  for (size_t i = 0; i < ggml_backend_dev_count(); ++i)
    devices.list.push_back(describe_device(ggml_backend_dev_get(i)));
  return devices;
}

}  // namespace opdiff
