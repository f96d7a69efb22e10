// libopdiff-capture: what runs inside a watched program in place of ggml's functions.
#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "engines/ggml/built_order.h"
#include "engines/ggml/scheduler_watch.h"
#include "engines/ggml/small_graph.h"
#include "engines/program/guest/binding.h"
#include "engines/program/guest/turn.h"
#include "engines/program/hooked.h"
#include "engines/program/link.h"

namespace opdiff {
namespace {

// What ggml was told about its objects, and will not tell back.
template <typename Value>
class Notes {
 public:
  static Notes& all() {
    static Notes& notes = *new Notes;  // Programs free their objects during exit.
    return notes;
  }
  void set(const void* object, std::optional<Value> value) {
    const std::scoped_lock lock(mutex_);
    values_.erase(object);
    if (value) values_.emplace(object, std::move(*value));
  }
  std::optional<Value> get(const void* object) {
    const std::scoped_lock lock(mutex_);
    const auto found = values_.find(object);
    return found != values_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  std::mutex mutex_;
  std::map<const void*, Value> values_;
};

struct EvalCallback {
  ggml_backend_sched_eval_callback function;
  void* data;
};

using Callbacks = Notes<EvalCallback>;
using Plans = Notes<std::vector<ggml_tensor*>>;

// An accelerator comes before the CPU, but takes only a few of its ops. It is known by using the CPU's memory, since
// the numbers of device types have changed.
ggml_backend_t main_backend(ggml_backend_sched_t scheduler) {
  ggml_backend_t first = ggml_backend_sched_get_backend(scheduler, 0);
  ggml_backend_t cpu = ggml_backend_sched_get_backend(scheduler, ggml_backend_sched_get_n_backends(scheduler) - 1);
  return ggml_backend_get_default_buffer_type(first) == ggml_backend_get_default_buffer_type(cpu) ? cpu : first;
}

ggml_status compute_scheduled(ggml_backend_sched_t scheduler, ggml_cgraph* graph,
                              decltype(&ggml_backend_sched_graph_compute) real) {
  return compute_in_turn(nodes_of(graph), main_backend(scheduler), [&](Capture* capture) {
    if (capture == nullptr) return real(scheduler, graph);
    const auto own = [&] { return Callbacks::all().get(scheduler).value_or(EvalCallback{}); };
    const auto give_back = [&](void*) { ggml_backend_sched_set_eval_callback(scheduler, own().function, own().data); };
    const std::unique_ptr<void, decltype(give_back)> at_end(scheduler, give_back);
    const SchedulerWatch watch(*capture, scheduler, [callback = own()](ggml_tensor* node, bool is_question) {
      const auto call = [&] { return callback.function(node, is_question, callback.data); };
      return callback.function != nullptr && call_program(call);
    });
    const ggml_status status = real(scheduler, graph);
    if (status == GGML_STATUS_SUCCESS && watch.has_missed_ops(nodes_of(graph)))
      refuse("a scheduler ran ops unseen, as when its eval callback is replaced during a graph");
    return status;
  });
}

// Unwatched, the graph goes to `as_asked`. Watched, `compute` gets each node as a graph of its own.
ggml_status compute_directly(Nodes nodes, ggml_backend_t backend, const std::function<ggml_status()>& as_asked,
                             const std::function<ggml_status(ggml_cgraph*)>& compute) {
  return compute_in_turn(nodes, backend, [&](Capture* capture) {
    if (capture == nullptr) return as_asked();
    if (backend != nullptr) ggml_backend_synchronize(backend);  // Inputs may still be on their way.
    for (ggml_tensor* node : nodes) {
      if (computes_nothing(*node)) continue;
      const ggml_context_ptr context = small_context();
      capture->begin_op(*node, backend != nullptr ? ggml_backend_name(backend) : "CPU");
      const ggml_status status = compute(graph_of_one(context, node));
      if (status != GGML_STATUS_SUCCESS) return status;
      capture->end_op(*node, nullptr);
    }
    return GGML_STATUS_SUCCESS;
  });
}

ggml_status compute_on(ggml_backend_t backend, Nodes nodes, const std::function<ggml_status()>& as_asked) {
  return compute_directly(nodes, backend, as_asked,
                          [&](ggml_cgraph* one) { return ::ggml_backend_graph_compute(backend, one); });
}

// The program's own functions.
namespace real {
#define DECLARE(name, count) std::atomic<decltype(&::name)> name;  // NOLINT(bugprone-macro-parentheses)
OPDIFF_HOOKED_FUNCTIONS(DECLARE)
}  // namespace real

namespace stand_in {

ggml_status ggml_backend_sched_graph_compute(ggml_backend_sched_t scheduler, ggml_cgraph* graph) {
  return compute_scheduled(scheduler, graph, real::ggml_backend_sched_graph_compute);
}

ggml_status ggml_backend_sched_graph_compute_async(ggml_backend_sched_t scheduler, ggml_cgraph* graph) {
  return compute_scheduled(scheduler, graph, real::ggml_backend_sched_graph_compute_async);
}

ggml_status ggml_backend_graph_compute(ggml_backend_t backend, ggml_cgraph* graph) {
  return compute_on(backend, nodes_of(graph), [&] { return real::ggml_backend_graph_compute.load()(backend, graph); });
}

ggml_status ggml_backend_graph_compute_async(ggml_backend_t backend, ggml_cgraph* graph) {
  return compute_on(backend, nodes_of(graph),
                    [&] { return real::ggml_backend_graph_compute_async.load()(backend, graph); });
}

ggml_status ggml_backend_graph_plan_compute(ggml_backend_t backend, ggml_backend_graph_plan_t plan) {
  const auto as_asked = [&] { return real::ggml_backend_graph_plan_compute.load()(backend, plan); };
  if (const auto nodes = Plans::all().get(plan)) return compute_on(backend, *nodes, as_asked);
  refuse("it computes a plan, and opdiff did not see ggml_backend_graph_plan_create make it");
  return as_asked();
}

// The plan's work memory is that of the graph's largest node, so it serves each node.
ggml_status ggml_graph_compute(ggml_cgraph* graph, ggml_cplan* plan) {
  const auto compute = [&](ggml_cgraph* nodes) { return real::ggml_graph_compute.load()(nodes, plan); };
  return compute_directly(nodes_of(graph), nullptr, [&] { return compute(graph); }, compute);
}

ggml_status ggml_graph_compute_with_ctx(ggml_context* context, ggml_cgraph* graph, int threads) {
  const auto as_asked = [&] { return real::ggml_graph_compute_with_ctx.load()(context, graph, threads); };
  return compute_directly(nodes_of(graph), nullptr, as_asked, [&](ggml_cgraph* one) {
    // Each call takes work memory for good, and the program's context has room for one call.
    const ggml_context_ptr work(ggml_init({.mem_size = ggml_get_mem_size(context)}));
    return real::ggml_graph_compute_with_ctx.load()(work.get(), one, threads);
  });
}

ggml_backend_graph_plan_t ggml_backend_graph_plan_create(ggml_backend_t backend, ggml_cgraph* graph) {
  ggml_backend_graph_plan_t plan = real::ggml_backend_graph_plan_create.load()(backend, graph);
  const Nodes nodes = nodes_of(graph);
  Plans::all().set(plan, std::vector(nodes.begin(), nodes.end()));
  return plan;
}

void ggml_backend_graph_plan_free(ggml_backend_t backend, ggml_backend_graph_plan_t plan) {
  Plans::all().set(plan, std::nullopt);
  real::ggml_backend_graph_plan_free.load()(backend, plan);
}

void ggml_backend_sched_set_eval_callback(ggml_backend_sched_t scheduler, ggml_backend_sched_eval_callback function,
                                          void* data) {
  Callbacks::all().set(scheduler, EvalCallback{function, data});
  real::ggml_backend_sched_set_eval_callback.load()(scheduler, function, data);
}

bool ggml_backend_sched_alloc_graph(ggml_backend_sched_t scheduler, ggml_cgraph* graph) {
  return allocate_noting_order(graph, [&] { return real::ggml_backend_sched_alloc_graph.load()(scheduler, graph); });
}

void ggml_backend_sched_free(ggml_backend_sched_t scheduler) {
  Callbacks::all().set(scheduler, std::nullopt);
  real::ggml_backend_sched_free.load()(scheduler);
}

void ggml_backend_tensor_set(ggml_tensor* tensor, const void* data, size_t offset, size_t size) {
  real::ggml_backend_tensor_set.load()(tensor, data, offset, size);
  uploads().remember(*tensor, data, offset, size);
}

void ggml_backend_buffer_free(ggml_backend_buffer_t buffer) {
  uploads().forget(buffer);
  real::ggml_backend_buffer_free.load()(buffer);
}

}  // namespace stand_in

// A program that wraps its calls may link ggml dynamically after all, and then the preloaded hook does the work.
bool is_preloaded_hook(opdiff_function function) {
  Dl_info place{};
  return dladdr(reinterpret_cast<void*>(function), &place) != 0 &&
         std::string_view(place.dli_fname).ends_with(preload_library);
}

template <typename Function>
opdiff_function replace(std::atomic<Function*>& kept, Function* replacement, opdiff_function real, opdiff_finder find) {
  if (kept != reinterpret_cast<Function*>(real)) {
    if (is_preloaded_hook(real)) return real;
    if (const std::string reason = bind_ggml(find, real); !reason.empty()) {
      refuse(reason);
      return real;
    }
    kept = reinterpret_cast<Function*>(real);
  }
  return reinterpret_cast<opdiff_function>(replacement);
}

}  // namespace
}  // namespace opdiff

extern "C" opdiff_function opdiff_stand_in(const char* name, opdiff_function real, opdiff_finder find) {
#define REPLACE(function, count)           \
  if (name == std::string_view(#function)) \
    return opdiff::replace(opdiff::real::function, opdiff::stand_in::function, real, find);
  OPDIFF_HOOKED_FUNCTIONS(REPLACE)
  return real;
}
