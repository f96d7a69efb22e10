#pragma once

#include <ggml-backend.h>

#include <span>
#include <unordered_map>

#include "base/mapping.h"
#include "engines/channel.h"
#include "formats/gguf_file.h"

namespace opdiff {

// The engine's side of the stream: watches a scheduler run a graph, one node at a time, and sends the records.
class Capture {
 public:
  Capture(Channel& channel, Mapping shared_memory, const std::vector<GgufFile>& files,
          const std::set<std::string>& known_ops)
      : channel_(channel), shared_memory_(std::move(shared_memory)), files_(files), known_ops_(known_ops) {}

  // Call before the scheduler computes the graph.
  void watch(ggml_backend_sched_t scheduler, ggml_cgraph* graph, int step);
  // Call these around a node that runs without a scheduler. `labels` gives the op's names and parameters.
  // `cpu` runs the op again if it is not a known one, and may be null.
  void begin_op(const ggml_tensor& node, records::OpBegins labels);
  void end_op(const ggml_tensor& node, ggml_backend_t cpu);
  // Returns the token that opdiff chose for the next step.
  int32_t end_step(std::span<const float> logits);
  bool is_inside_op() const { return is_inside_op_; }

 private:
  void on_scheduled_node(ggml_tensor& node, bool is_before);
  records::Placed run_on_cpu(const ggml_tensor& node, ggml_backend_t cpu);
  records::Placed copy_out(const ggml_tensor& tensor);
  int64_t allocate(size_t bytes);
  std::byte* address(const records::Placed& placed) const;
  records::Reply wait_until_read();

  Channel& channel_;
  Mapping shared_memory_;
  const std::vector<GgufFile>& files_;
  const std::set<std::string>& known_ops_;
  ggml_backend_sched_t scheduler_ = nullptr;
  std::unordered_map<const ggml_tensor*, std::string> identities_;
  records::OpBegins begun_;
  int64_t used_ = 0;

  bool is_inside_op_ = false;
};

}  // namespace opdiff
