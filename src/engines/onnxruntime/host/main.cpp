// The engine that runs ONNX models in an ONNX Runtime library.
#include <malloc.h>

#include <format>

#include "base/error.h"
#include "base/text.h"
#include "engines/engine_main.h"
#include "engines/onnxruntime/host/providers.h"
#include "engines/onnxruntime/host/runner.h"

namespace opdiff::ort {
namespace {

// Fresh pages for each session's tensors would take longer than most nodes do.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

Opened open(const Open& request, std::optional<Runner>& runner) {
  const std::string& library = request.settings.library;
  Opened opened{open_library(library.empty() ? OPDIFF_ONNXRUNTIME_LIBRARY : library), available_providers()};
  if (request.provider.empty()) return opened;
  std::vector<std::string> devices;
  for (const std::string& provider : opened.providers) {
    if (short_provider_name(provider) == request.provider) runner.emplace(request.settings, provider);
    devices.push_back("ort:" + short_provider_name(provider));
  }
  if (!runner) {
    throw Error(std::format("ONNX Runtime {} has no provider \"{}\", only {}; --ort-library names another build",
                            opened.version, request.provider, joined(devices, ", ")));
  }
  return opened;
}

}  // namespace
}  // namespace opdiff::ort

int main(int count, char** /*arguments*/) {
  using namespace opdiff;
  std::optional<ort::Runner> runner;
  const auto handle = [&](const records::Record& request, Channel& channel, const Mapping& shared_memory) {
    const std::string& bytes = std::get<records::Parcel>(request).bytes;
    channel.send(records::Parcel{runner ? encode(runner->run(ort::decode<ort::Run>(bytes), shared_memory))
                                        : encode(ort::open(ort::decode<ort::Open>(bytes), runner))});
  };
  return engine_main(count, ort::keep_freed_memory, handle);
}
