#pragma once

#include <ggml-backend.h>

#include <functional>
#include <span>
#include <unordered_map>

#include "base/mapping.h"
#include "engines/channel.h"
#include "engines/ggml/node.h"
#include "engines/ggml/stray_watch.h"
#include "engines/ggml/uploads.h"
#include "formats/gguf_file.h"

namespace opdiff {

// What a capture needs besides when it runs inside someone else's program.
struct Guest {
  const Uploads* uploads = nullptr;
  std::function<void(bool is_inside)> on_op_boundary;
};

// The engine's side of the stream: sends the records of graphs that run one node at a time.
class Capture {
 public:
  Capture(Channel& channel, Mapping shared_memory, const std::vector<GgufFile>& files,
          const std::set<std::string>& known_ops, Guest guest = {})
      : channel_(channel),
        shared_memory_(std::move(shared_memory)),
        files_(files),
        known_ops_(known_ops),
        guest_(std::move(guest)) {}

  // Ops of these kernels must be kept from their backend. They get the CPU's result instead, and are not judged.
  void avoid(std::set<std::string> kernels) { avoided_ = std::move(kernels); }
  bool must_avoid_op() const { return begun_.unreadable == avoided_reason; }

  // Call before any of the nodes runs. Under a scheduler they may have no memory yet.
  void begin_graph(Nodes nodes, int step);
  // Call these around each node that computes something. `labels` gives the op's names and parameters.
  void begin_op(const ggml_tensor& node, const std::string& backend);
  void begin_op(const ggml_tensor& node, records::OpBegins labels);
  // `cpu` runs the op again if it is not a known one, and may be null.
  void end_op(const ggml_tensor& node, ggml_backend_t cpu);
  // In place of end_op, for an op that the program called off.
  void cancel_op();
  // Returns the token that opdiff chose for the next step.
  int32_t end_step(std::span<const float> logits);
  bool is_inside_op() const { return is_inside_op_; }

 private:
  void set_inside_op(bool is_inside);
  std::vector<records::PlacedView> views_after(const ggml_tensor& node);
  void watch_for_strays(const ggml_tensor& node);
  void substitute_result(const ggml_tensor& node, ggml_backend_t cpu);
  records::Placed run_on_cpu(const ggml_tensor& node, ggml_backend_t cpu);
  records::Placed copy_out(const ggml_tensor& tensor);
  records::Placed copy_upload(const ggml_tensor& tensor);
  int64_t allocate(size_t bytes);
  std::byte* address(const records::Placed& placed) const;
  records::Reply wait_until_read();

  Channel& channel_;
  Mapping shared_memory_;
  const std::vector<GgufFile>& files_;
  const std::set<std::string>& known_ops_;
  Guest guest_;
  std::set<std::string> avoided_;
  Nodes nodes_;
  size_t next_node_ = 0;
  std::unordered_map<const ggml_tensor*, std::string> identities_;
  std::unordered_map<const ggml_tensor*, int64_t> built_at_;
  std::optional<StrayWatch> stray_watch_;
  records::OpBegins begun_;
  int64_t used_ = 0;
  bool is_inside_op_ = false;
};

}  // namespace opdiff
