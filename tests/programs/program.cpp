// opdiff_test_program DEVICE ACTION...: does each action in turn, and prints a value of each graph that it computes.
#include <ggml-cpu.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <thread>

#include "network.h"

namespace {

const char* device = nullptr;
ggml_backend_sched_t scheduler = nullptr;

ggml_backend_t new_backend() { return ggml_backend_init_by_name(device, nullptr); }

void compute(ggml_backend_t backend, const std::function<void(const Network&)>& how) {
  const Network network(backend);
  how(network);
  if (backend != nullptr) ggml_backend_synchronize(backend);
  std::printf("%g\n", network.last_value());
}

void on_backend(decltype(&ggml_backend_graph_compute) entry) {
  ggml_backend_t backend = new_backend();
  compute(backend, [&](const Network& network) { entry(backend, network.graph); });
}

void directly() { on_backend(ggml_backend_graph_compute); }

void on_scheduler(decltype(&ggml_backend_sched_graph_compute) entry, ggml_backend_sched_eval_callback callback) {
  std::array backends{new_backend(), ggml_backend_cpu_init()};
  scheduler = ggml_backend_sched_new(backends.data(), nullptr, 2, GGML_DEFAULT_GRAPH_SIZE, false, true);
  if (callback != nullptr) ggml_backend_sched_set_eval_callback(scheduler, callback, nullptr);
  for (int graph = 0; graph < 2; ++graph) {
    ggml_backend_sched_reset(scheduler);
    compute(backends[0], [&](const Network& network) { entry(scheduler, network.graph); });
  }
  ggml_backend_sched_free(scheduler);
}

// Wants one op and one view, and changes the op's result.
bool print_and_edit(ggml_tensor* node, bool is_question, void*) {
  const std::string name = node->name;
  std::printf("%s %s\n", is_question ? "asked" : "told", node->name);
  if (is_question) return name == "norm" || name == "heads";
  if (name == "norm") Network::fill<float>(node, [](float i) { return i; });
  return true;
}

bool compute_another(ggml_tensor* node, bool is_question, void*) {
  if (!is_question) directly();
  return !is_question || node->op == GGML_OP_RMS_NORM;
}

bool stop_early(ggml_tensor*, bool is_question, void*) { return is_question; }

bool replace_callback(ggml_tensor*, bool, void*) {
  ggml_backend_sched_set_eval_callback(scheduler, [](ggml_tensor*, bool, void*) { return true; }, nullptr);
  return true;
}

bool crash_between_ops(ggml_tensor*, bool is_question, void*) { return is_question || std::raise(SIGSEGV) != 0; }

void with_plan() {
  ggml_backend_t backend = new_backend();
  compute(backend, [&](const Network& network) {
    ggml_backend_graph_plan_t plan = ggml_backend_graph_plan_create(backend, network.graph);
    ggml_backend_graph_plan_compute(backend, plan);
    ggml_backend_graph_plan_free(backend, plan);
  });
}

void with_cpu_plan(const Network& network) {
  ggml_cplan plan = ggml_graph_plan(network.graph, 1, nullptr);
  std::vector<uint8_t> work(plan.work_size);
  plan.work_data = work.data();
  ggml_graph_compute(network.graph, &plan);
}

void with_context(const Network& network) { ggml_graph_compute_with_ctx(network.context, network.graph, 1); }

// As ggml 0.21 marks an offset of the rotated part.
void with_later_parameter(const Network& network) {
  network.result->op_params[15] = 2;
  with_context(network);
}

void call_off() {
  ggml_backend_t backend = ggml_backend_cpu_init();
  ggml_backend_cpu_set_abort_callback(backend, [](void*) { return true; }, nullptr);
  std::printf("%s\n", ggml_status_to_string(ggml_backend_graph_compute(backend, Network(backend).graph)));
}

void in_threads() {
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (int graph = 0; graph < 5; ++graph) compute(nullptr, with_context);
    });
  }
}

void in_child() {
  const pid_t child = fork();
  compute(nullptr, with_context);
  if (child == 0) std::exit(EXIT_SUCCESS);
  waitpid(child, nullptr, 0);
}

void inside_op(void (*action)()) {
  const Network network(nullptr);
  const auto op = [](ggml_tensor*, const ggml_tensor*, int, int, void* call) { reinterpret_cast<void (*)()>(call)(); };
  ggml_build_forward_expand(network.graph,
                            ggml_map_custom1(network.context, network.result, op, 1, reinterpret_cast<void*>(action)));
  with_context(network);
}

void exit_with_words() {
  std::fputs("the driver has failed\n", stderr);
  std::exit(EXIT_SUCCESS);
}

const std::map<std::string, void (*)()> actions{
    {"backend", directly},
    {"backend-async", [] { on_backend(ggml_backend_graph_compute_async); }},
    {"scheduler", [] { on_scheduler(ggml_backend_sched_graph_compute, nullptr); }},
    {"scheduler-async", [] { on_scheduler(ggml_backend_sched_graph_compute_async, nullptr); }},
    {"plan", with_plan},
    {"cpu-plan", [] { compute(nullptr, with_cpu_plan); }},
    {"context", [] { compute(nullptr, with_context); }},
    {"callback", [] { on_scheduler(ggml_backend_sched_graph_compute, print_and_edit); }},
    {"graph-in-callback", [] { on_scheduler(ggml_backend_sched_graph_compute, compute_another); }},
    {"crash-in-callback", [] { on_scheduler(ggml_backend_sched_graph_compute, crash_between_ops); }},
    {"stop-early", [] { on_scheduler(ggml_backend_sched_graph_compute, stop_early); }},
    {"replace-callback", [] { on_scheduler(ggml_backend_sched_graph_compute, replace_callback); }},
    {"later-parameter", [] { compute(nullptr, with_later_parameter); }},
    {"call-off", call_off},
    {"threads", in_threads},
    {"fork", in_child},
    {"idle", [] { sleep(2); }},
    {"fail", [] { std::exit(7); }},
    {"abort", [] { std::abort(); }},
    {"print-in-op", [] { inside_op([] { std::fputs("from inside an op\n", stderr); }); }},
    {"exit-in-op", [] { inside_op(exit_with_words); }},
    {"throw-in-op", [] { inside_op([] { throw std::runtime_error("device lost"); }); }},
    {"killed-in-op", [] { inside_op([] { std::raise(SIGKILL); }); }},
    {"other-thread-exits", [] { inside_op([] { std::jthread([] { std::exit(EXIT_SUCCESS); }); }); }},
    {"op-awaits-graph", [] { inside_op([] { std::jthread([] { compute(nullptr, with_context); }); }); }},
};

}  // namespace

int main(int count, char** arguments) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (const char* module = std::getenv("GGML_BACKEND_PATH")) ggml_backend_load(module);
  device = arguments[1];
  for (const char* name : std::span(arguments, count).subspan(2)) actions.at(name)();
}
