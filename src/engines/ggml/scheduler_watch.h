#pragma once

#include <functional>

#include "engines/ggml/capture.h"

namespace opdiff {

// While it lasts, a scheduler runs its nodes one at a time, between a capture's begin_op and end_op.
// It takes the scheduler's eval callback, and leaves none.
class SchedulerWatch {
 public:
  // The program's own eval callback. It is asked and told about nodes just as the scheduler would.
  using OwnCallback = std::function<bool(ggml_tensor* node, bool is_question)>;

  SchedulerWatch(Capture& capture, ggml_backend_sched_t scheduler, OwnCallback own = {});
  SchedulerWatch(const SchedulerWatch&) = delete;
  ~SchedulerWatch();

  // After the graph has run.
  bool has_missed_ops(Nodes nodes) const;

 private:
  bool before(ggml_tensor& node);
  bool after(ggml_tensor& node);

  Capture& capture_;
  ggml_backend_sched_t scheduler_;
  OwnCallback own_;
  bool own_wants_node_ = false;
  ggml_op avoided_op_ = GGML_OP_NONE;
  bool own_has_cut_graph_ = false;
  int64_t ops_seen_ = 0;
};

}  // namespace opdiff
