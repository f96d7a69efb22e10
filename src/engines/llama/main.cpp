// opdiff-llama-engine: runs a GGUF model for opdiff, which starts it.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "engines/ggml/built_order.h"
#include "engines/ggml/scheduler_watch.h"
#include "engines/host/serve.h"
#include "engines/llama/session.h"
#include "formats/ggml_log.h"

namespace opdiff {
namespace {

Capture* active_capture = nullptr;
int step = 0;

void run_job(const records::Record& request, Channel& channel, const Mapping& shared_memory) {
  const auto& job = std::get<LlamaJob>(request);
  llama_log_set(keep_ggml_error, nullptr);
  llama_backend_init();
  Session session(job, channel);
  Capture capture(channel, shared_memory, session.files(), job.known_ops);
  capture.avoid(job.avoided);
  const records::Loaded loaded = session.description();
  channel.send(loaded);
  active_capture = &capture;
  try {
    llama_token token = capture.end_step(session.run_prompt());
    for (step = 1; step <= loaded.info.decode_steps; ++step) token = capture.end_step(session.decode(token));
    channel.send(Finished{});
  } catch (const std::exception& error) {
    if (!capture.is_inside_op()) return channel.send(Finished{error.what()});
    std::fprintf(stderr, "%s\n", error.what());  // The backend failed an op, which opdiff reports as its crash.
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace
}  // namespace opdiff

// Stands in for ggml's function of this name. llama.cpp's own callback does not reach the scheduler, and only the
// scheduler knows which backend runs a node.
extern "C" ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t scheduler, ggml_cgraph* graph) {
  static const auto real =
      reinterpret_cast<decltype(&ggml_backend_sched_graph_compute_async)>(dlsym(RTLD_NEXT, __func__));
  if (opdiff::active_capture == nullptr) return real(scheduler, graph);
  opdiff::active_capture->begin_graph(opdiff::nodes_of(graph), opdiff::step);
  const opdiff::SchedulerWatch watch(*opdiff::active_capture, scheduler);
  return real(scheduler, graph);
}

extern "C" bool ggml_backend_sched_alloc_graph(ggml_backend_sched_t scheduler, ggml_cgraph* graph) {
  static const auto real = reinterpret_cast<decltype(&ggml_backend_sched_alloc_graph)>(dlsym(RTLD_NEXT, __func__));
  return opdiff::allocate_noting_order(graph, [&] { return real(scheduler, graph); });
}

int main(int count, char** arguments) { return opdiff::serve(count, arguments, opdiff::run_job); }
