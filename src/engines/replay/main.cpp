// opdiff-ggml-engine: lists devices and replays recordings for opdiff, which starts it. It needs no libllama.
#include "base/error.h"
#include "base/parallel.h"
#include "engines/host/devices.h"
#include "engines/host/serve.h"
#include "engines/replay/replayer.h"
#include "formats/recording.h"

namespace opdiff {
namespace {

// A backend lasts from job to job, with the shaders that it has compiled.
ggml_backend_t backend_named(const std::string& name) {
  static std::map<ggml_backend_dev_t, ggml_backend_t> started;
  ggml_backend_dev_t device = device_named(name);
  ggml_backend_t& backend = started[device];
  if (backend == nullptr) backend = ggml_backend_dev_init(device, nullptr);
  if (backend == nullptr) throw Error(name + ": ggml cannot start this device");
  if (void* set =
          ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), "ggml_backend_set_n_threads")) {
    reinterpret_cast<ggml_backend_set_n_threads_t>(set)(backend, worker_count());
  }
  return backend;
}

void handle(const records::Record& request, Channel& channel, const Mapping& shared_memory) {
  if (std::holds_alternative<records::ListDevices>(request)) return channel.send(describe_devices());
  const auto& job = std::get<ReplayJob>(request);
  const auto open = [&] { return filtered(open_recording(job.path), job.filter); };
  const std::unique_ptr<OpStream> recording = open();
  ggml_backend_t backend = backend_named(job.device);
  RunInfo info = recording->info();
  info.subject = job.path;
  info.device = describe_device(device_named(job.device));
  info.library = library_version();
  channel.send(records::Loaded{{}, info});

  const std::vector<GgufFile> no_files;
  Capture capture(channel, shared_memory, no_files, job.known_ops);
  Replayer replayer(backend, backend_named("CPU"), channel, capture);
  channel.send(Finished{job.as_graphs ? replayer.run_graphs(*recording, *open()) : replayer.run_ops_alone(*recording)});
}

}  // namespace
}  // namespace opdiff

int main(int count, char** arguments) { return opdiff::serve(count, arguments, opdiff::handle); }
