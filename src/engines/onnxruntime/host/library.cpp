#include "engines/onnxruntime/host/library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace opdiff::ort {
namespace {

// Later versions only add to the end of the table.
constexpr uint32_t oldest_api_version = 16;

void* library = nullptr;
const OrtApi* table = nullptr;

}  // namespace

std::string open_library(const std::string& path) {
  library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(std::string("ONNX Runtime cannot be loaded: ") + dlerror());
  const auto entry = reinterpret_cast<decltype(&OrtGetApiBase)>(library_symbol("OrtGetApiBase"));
  if (entry == nullptr) throw Error(path + ": is not ONNX Runtime: it has no OrtGetApiBase");
  std::string version = entry()->GetVersionString();
  table = entry()->GetApi(oldest_api_version);
  if (table == nullptr) throw Error(path + ": is ONNX Runtime " + version + ", and opdiff needs 1.16 or later");
  return version;
}

const OrtApi& api() { return *table; }

void* library_symbol(const std::string& name) { return dlsym(library, name.c_str()); }

void check(OrtStatus* status) {
  const Owned<OrtStatus> owned(status, api().ReleaseStatus);
  if (owned) throw Failed(api().GetErrorMessage(status));
}

}  // namespace opdiff::ort
