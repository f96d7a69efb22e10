#include "engines/replay/backends.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/parallel.h"
#include "engines/host/devices.h"

namespace opdiff {

ggml_backend_t backend_named(const std::string& device) {
  static std::map<ggml_backend_dev_t, ggml_backend_t> started;
  ggml_backend_dev_t found = device_named(device);
  ggml_backend_t& backend = started[found];
  if (backend == nullptr) backend = ggml_backend_dev_init(found, nullptr);
  if (backend == nullptr) throw Error(device + ": ggml cannot start this device");
  set_threads(backend, 0);
  return backend;
}

void set_threads(ggml_backend_t backend, int threads) {
  constexpr int most_threads = 512;  // GGML_MAX_N_THREADS
  ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(ggml_backend_get_device(backend));
  if (void* set = ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads")) {
    reinterpret_cast<ggml_backend_set_n_threads_t>(set)(backend,
                                                        std::min(threads > 0 ? threads : worker_count(), most_threads));
  }
}

}  // namespace opdiff
