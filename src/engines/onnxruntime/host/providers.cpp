#include "engines/onnxruntime/host/providers.h"

#include "engines/onnxruntime/protocol.h"

namespace opdiff::ort {
namespace {

struct Pairs {
  std::vector<const char*> keys, values;
};

// Some providers have a structure of options, and functions of their own for it.
template <typename Options, typename Create, typename Update, typename Append>
void append_with(OrtSessionOptions* session, const Pairs& pairs, void (*release)(Options*), Create create,
                 Update update, Append append) {
  const Owned<Options> options = make(release, create);
  check(update(options.get(), pairs.keys.data(), pairs.values.data(), pairs.keys.size()));
  check(append(session, options.get()));
}

// Before 1.22, the general function knows only these spellings.
std::string general_name(const std::string& full_name) {
  static const std::map<std::string, std::string> capitals{
      {"xnnpack", "XNNPACK"}, {"azure", "AZURE"}, {"webgpu", "WebGPU"}, {"webnn", "WEBNN"}, {"js", "JS"}};
  const std::string name = short_provider_name(full_name);
  return capitals.contains(name) ? capitals.at(name) : full_name.substr(0, name.size());
}

}  // namespace

std::vector<std::string> available_providers() {
  char** names = nullptr;
  const int count = ask<int>(api().GetAvailableProviders, &names);
  std::vector<std::string> providers(names, names + count);
  check(api().ReleaseAvailableProviders(names, count));
  return providers;
}

void append_provider(OrtSessionOptions* options, const std::string& full_name,
                     const std::map<std::string, std::string>& settings) {
  Pairs pairs;
  for (const auto& [key, value] : settings) {
    pairs.keys.push_back(key.c_str());
    pairs.values.push_back(value.c_str());
  }
  const OrtApi& c = api();
  const std::string name = short_provider_name(full_name);
  if (name == "cpu") {
    if (!settings.empty()) throw Failed("it takes no provider options");
  } else if (name == "cuda") {
    append_with(options, pairs, c.ReleaseCUDAProviderOptions, c.CreateCUDAProviderOptions, c.UpdateCUDAProviderOptions,
                c.SessionOptionsAppendExecutionProvider_CUDA_V2);
  } else if (name == "tensorrt") {
    append_with(options, pairs, c.ReleaseTensorRTProviderOptions, c.CreateTensorRTProviderOptions,
                c.UpdateTensorRTProviderOptions, c.SessionOptionsAppendExecutionProvider_TensorRT_V2);
  } else if (name == "rocm") {
    append_with(options, pairs, c.ReleaseROCMProviderOptions, c.CreateROCMProviderOptions, c.UpdateROCMProviderOptions,
                c.SessionOptionsAppendExecutionProvider_ROCM);
  } else if (name == "dnnl") {
    append_with(options, pairs, c.ReleaseDnnlProviderOptions, c.CreateDnnlProviderOptions, c.UpdateDnnlProviderOptions,
                c.SessionOptionsAppendExecutionProvider_Dnnl);
  } else if (name == "cann") {
    append_with(options, pairs, c.ReleaseCANNProviderOptions, c.CreateCANNProviderOptions, c.UpdateCANNProviderOptions,
                c.SessionOptionsAppendExecutionProvider_CANN);
  } else if (void* own = library_symbol("OrtSessionOptionsAppendExecutionProvider_" + general_name(full_name));
             own != nullptr && (name == "migraphx" || name == "acl") && settings.empty()) {
    check(reinterpret_cast<OrtStatus* (*)(OrtSessionOptions*, int)>(own)(options, 0));
  } else {
    check(c.SessionOptionsAppendExecutionProvider(options, general_name(full_name).c_str(), pairs.keys.data(),
                                                  pairs.values.data(), pairs.keys.size()));
  }
}

}  // namespace opdiff::ort
