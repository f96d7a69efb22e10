#include "engines/host/serve.h"

#include <cstdlib>

#include "base/error.h"
#include "engines/host/devices.h"
#include "formats/ggml_log.h"

namespace opdiff {

int serve(int count, char** arguments, const RequestHandler& handle) {
  std::string module_error;
  const auto prepare = [&] {
    ggml_log_set(keep_ggml_error, nullptr);
    load_backends(arguments[1], arguments);
    if (std::getenv("GGML_BACKEND_PATH") != nullptr) module_error = take_ggml_error("");
  };
  return engine_main(count, prepare, [&](const records::Record& request, Channel& channel, const Mapping& memory) {
    if (!module_error.empty()) throw Error("GGML_BACKEND_PATH: " + module_error);
    handle(request, channel, memory);
  });
}

}  // namespace opdiff
