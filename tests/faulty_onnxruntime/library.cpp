// ONNX Runtime with a planted bug, for the faults that the real one does not show on demand. OPDIFF_FAULTS is
// "abort", "hang" or "gain", then the ops that a model must all have for it to strike: "gain Erf Tanh".
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

namespace {

const OrtApi* real = nullptr;
std::map<const OrtSession*, std::string> faults;

std::string fault_of(const std::string& model) {
  std::istringstream words(std::getenv("OPDIFF_FAULTS"));
  std::string fault;
  words >> fault;
  for (std::string op; words >> op;) {
    if (!model.contains('"' + (static_cast<char>(op.size()) + op))) return "";  // As protobuf writes an op_type.
  }
  return fault;
}

OrtStatus* from_array(const OrtEnv* environment, const void* model, size_t size, const OrtSessionOptions* options,
                      OrtSession** session) noexcept {
  OrtStatus* status = real->CreateSessionFromArray(environment, model, size, options, session);
  faults[*session] = fault_of({static_cast<const char*>(model), size});
  return status;
}

OrtStatus* from_file(const OrtEnv* environment, const char* path, const OrtSessionOptions* options,
                     OrtSession** session) noexcept {
  const std::string model = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  return from_array(environment, model.data(), model.size(), options, session);
}

OrtStatus* run(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
               const OrtValue* const* inputs, size_t input_count, const char* const* output_names, size_t output_count,
               OrtValue** outputs) noexcept {
  const std::string& fault = faults[session];
  if (fault == "hang") pause();
  if (fault == "abort") {
    std::fputs("a planted assertion failed\n", stderr);
    std::abort();
  }
  OrtStatus* status =
      real->Run(session, options, input_names, inputs, input_count, output_names, output_count, outputs);
  void* values = nullptr;
  if (fault == "gain" && status == nullptr && real->GetTensorMutableData(outputs[0], &values) == nullptr)
    *static_cast<float*>(values) *= 1.01F;
  return status;
}

}  // namespace

const OrtApiBase* OrtGetApiBase() noexcept {
  static OrtApiBase base =
      *reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(dlopen(REAL_LIBRARY, RTLD_NOW), "OrtGetApiBase"))();
  if (real == nullptr) real = base.GetApi(ORT_API_VERSION);
  base.GetApi = [](uint32_t) noexcept -> const OrtApi* {
    static OrtApi table = *real;
    table.CreateSession = from_file;
    table.CreateSessionFromArray = from_array;
    table.Run = run;
    return &table;
  };
  return &base;
}
