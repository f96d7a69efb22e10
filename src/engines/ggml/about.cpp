#include "engines/ggml/about.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"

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

bool chooses_kernels(std::string_view variable) {
  constexpr std::array prefixes{"GGML_", "VK_", "CUDA_", "HIP_", "HSA_", "ONEAPI_", "MESA_", "RADV_"};
  // The first chooses nothing, and what the others choose shows in the device.
  constexpr std::array others{"GGML_NO_BACKTRACE=", "GGML_VK_VISIBLE_DEVICES=", "GGML_BACKEND_PATH="};
  const auto starts_it = [&](const char* start) { return variable.starts_with(start); };
  return std::ranges::any_of(prefixes, starts_it) && std::ranges::none_of(others, starts_it);
}

// A registry is a static object of its backend's library.
std::string setup_of(ggml_backend_reg_t backend) {
  Dl_info library{};
  struct stat file{};
  if (dladdr(backend, &library) != 0) stat(library.dli_fname, &file);
  std::vector<std::string> parts{std::to_string(file.st_dev) + ":" + std::to_string(file.st_ino)};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (chooses_kernels(*variable)) parts.emplace_back(*variable);
  }
  std::ranges::sort(parts);
  return joined(parts, " ");
}

}  // namespace

std::string device_kind(ggml_backend_dev_t device) {
  const enum ggml_backend_dev_type type = ggml_backend_dev_type(device);
  return type == GGML_BACKEND_DEVICE_TYPE_CPU ? "cpu" : type == GGML_BACKEND_DEVICE_TYPE_ACCEL ? "accelerator" : "gpu";
}

Device as_ggml_describes(ggml_backend_dev_t device) {
  std::string description = ggml_backend_dev_description(device);
  description.erase(description.find_last_not_of(' ') + 1);
  ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(device);
  return {ggml_backend_dev_name(device), device_kind(device), description,
          backend != nullptr ? build_features(backend) : "", setup_of(backend)};
}

std::string library_version() { return std::string("ggml ") + ggml_version() + " (commit " + ggml_commit() + ")"; }

}  // namespace opdiff
