// opdiff-ggml-engine: lists devices and replays recordings for opdiff, which starts it. It needs no libllama.
#include "engines/host/devices.h"
#include "engines/host/serve.h"
#include "engines/replay/backends.h"
#include "engines/replay/replayer.h"
#include "engines/replay/trials.h"
#include "formats/recording.h"

namespace opdiff {
namespace {

void replay(const ReplayJob& job, Channel& channel, const Mapping& shared_memory) {
  const auto open = [&] { return filtered(open_recording(job.path), job.filter); };
  const std::unique_ptr<OpStream> recording = open();
  ggml_backend_t backend = backend_named(job.device);
  RunInfo info = recording->info();
  set_threads(backend, info.threads);
  info.subject = job.path;
  info.device = describe_device(device_named(job.device));
  info.library = library_version();
  channel.send(records::Loaded{{}, info});

  const std::vector<GgufFile> no_files;
  Capture capture(channel, shared_memory, no_files, job.known_ops);
  Replayer replayer(backend, backend_named("CPU"), channel, capture, job.avoided);
  channel.send(Finished{job.as_graphs ? replayer.run_graphs(*recording, *open()) : replayer.run_ops_alone(*recording)});
}

void handle(const records::Record& request, Channel& channel, const Mapping& shared_memory) {
  static auto& trials = *new std::optional<Trials>;  // Never destroyed: a backend's own statics may go first.
  if (const auto* trial = std::get_if<Trial>(&request)) return channel.send(trials->run(*trial));
  if (std::holds_alternative<records::Order>(request)) return channel.send(trials->order());
  trials.reset();
  if (const auto* mount = std::get_if<records::Mount>(&request))
    return channel.send(trials.emplace(*mount, shared_memory).mounted());
  if (std::holds_alternative<records::ListDevices>(request)) return channel.send(describe_devices());
  replay(std::get<ReplayJob>(request), channel, shared_memory);
}

}  // namespace
}  // namespace opdiff

int main(int count, char** arguments) { return opdiff::serve(count, arguments, opdiff::handle); }
