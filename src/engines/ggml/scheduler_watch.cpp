#include "engines/ggml/scheduler_watch.h"

#include <algorithm>
#include <utility>

namespace opdiff {

SchedulerWatch::SchedulerWatch(Capture& capture, ggml_backend_sched_t scheduler, OwnCallback own)
    : capture_(capture), scheduler_(scheduler), own_(std::move(own)) {
  const auto on_node = [](ggml_tensor* node, bool is_before, void* self) {
    auto& watch = *static_cast<SchedulerWatch*>(self);
    return is_before ? watch.before(*node) : watch.after(*node);
  };
  ggml_backend_sched_set_eval_callback(scheduler_, on_node, this);
}

SchedulerWatch::~SchedulerWatch() { ggml_backend_sched_set_eval_callback(scheduler_, nullptr, nullptr); }

bool SchedulerWatch::has_missed_ops(Nodes nodes) const {
  const auto is_op = [](const ggml_tensor* node) { return !computes_nothing(*node); };
  return !own_has_cut_graph_ && ops_seen_ < std::ranges::count_if(nodes, is_op);
}

// Returns whether the scheduler must stop after this node.
bool SchedulerWatch::before(ggml_tensor& node) {
  own_wants_node_ = own_ && own_(&node, true);
  if (computes_nothing(node)) return own_wants_node_;
  ggml_backend_t backend = ggml_backend_sched_get_tensor_backend(scheduler_, &node);
  ggml_backend_synchronize(backend);  // The scheduler's copies of the inputs may still be on their way.
  ++ops_seen_;
  capture_.begin_op(node, ggml_backend_name(backend));
  if (capture_.must_avoid_op()) avoided_op_ = std::exchange(node.op, GGML_OP_NONE);  // Every backend skips that.
  return true;
}

// Returns whether the scheduler should go on. The program may change the result, so it sees it last.
bool SchedulerWatch::after(ggml_tensor& node) {
  if (capture_.is_inside_op()) {
    if (capture_.must_avoid_op()) node.op = avoided_op_;
    // A scheduler's last backend is always the CPU.
    const int last = ggml_backend_sched_get_n_backends(scheduler_) - 1;
    capture_.end_op(node, ggml_backend_sched_get_backend(scheduler_, last));
  }
  const bool goes_on = !own_wants_node_ || own_(&node, false);
  own_has_cut_graph_ |= !goes_on;
  return goes_on;
}

}  // namespace opdiff
