#include "engines/ggml/about.h"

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
          backend != nullptr ? build_features(backend) : ""};
}

std::string library_version() { return std::string("ggml ") + ggml_version() + " (commit " + ggml_commit() + ")"; }

}  // namespace opdiff
