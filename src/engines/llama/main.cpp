// opdiff-llama-engine: runs one job for opdiff, which starts it. See engines/engine_process.h.
#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "engines/ggml/capture.h"
#include "engines/llama/devices.h"
#include "engines/llama/session.h"
#include "formats/ggml_log.h"

namespace opdiff {
namespace {

Capture* active_capture = nullptr;

void run_job(const LlamaJob& job, Channel& channel, const Mapping& shared_memory) {
  Session session(job, channel);
  Capture capture(channel, shared_memory, session.files(), job.known_ops);
  const records::Loaded loaded = session.description();
  channel.send(loaded);
  active_capture = &capture;
  try {
    llama_token token = capture.end_step(session.run_prompt());
    for (int step = 0; step < loaded.decode_steps; ++step) token = capture.end_step(session.decode(token));
  } catch (const std::exception& error) {
    if (!capture.is_inside_op()) throw Error(error.what());
    std::fprintf(stderr, "%s\n", error.what());  // The backend failed an op, which opdiff reports as its crash.
    std::_Exit(EXIT_FAILURE);
  }
  channel.send(records::Finished{});
}

void serve(Channel& channel, const Mapping& shared_memory) {
  const std::optional<records::Record> request = channel.receive();
  if (!request) return;
  const auto* job = std::get_if<LlamaJob>(&*request);
  try {
    job != nullptr ? run_job(*job, channel, shared_memory) : channel.send(describe_devices());
  } catch (const Error& error) {
    channel.send(records::Refusal{error.what()});
  }
}

}  // namespace
}  // namespace opdiff

// Stands in for ggml's function of this name. llama.cpp's own callback does not reach the scheduler, and only the
// scheduler knows which backend runs a node.
extern "C" ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t scheduler, ggml_cgraph* graph) {
  static const auto real =
      reinterpret_cast<decltype(&ggml_backend_sched_graph_compute_async)>(dlsym(RTLD_NEXT, __func__));
  if (opdiff::active_capture != nullptr) opdiff::active_capture->watch(scheduler, graph);
  return real(scheduler, graph);
}

int main(int count, char** arguments) try {
  using namespace opdiff;
  struct stat input{};
  if (count != 2 || fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
    throw Error("this program is started by opdiff; run opdiff instead");
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // A hung backend must not outlive opdiff.
  const rlimit no_core_file{0, 0};   // A dump would walk all of the sparse shared memory.
  setrlimit(RLIMIT_CORE, &no_core_file);
  llama_log_set(keep_ggml_error, nullptr);
  load_backends(arguments[1], arguments);

  const Mapping shared_memory = Mapping::shared(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  llama_backend_init();
  Channel channel{Descriptor(STDIN_FILENO)};
  serve(channel, shared_memory);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
