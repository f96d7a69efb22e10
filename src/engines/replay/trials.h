#pragma once

#include "engines/records.h"
#include "engines/replay/built_graph.h"

namespace opdiff {

// The engine's side of a Rig: keeps some ops' memory on a device, and runs stretches of them as it is asked.
class Trials {
 public:
  Trials(const records::Mount& mount, Mapping shared_memory);

  records::Mounted mounted() const;
  records::TrialDone run(const Trial& trial);
  records::Order order();

 private:
  void upload_inputs(const Op& op, const ggml_tensor& node, std::optional<std::byte> gap_fill);
  records::Placed copy_out(const ggml_tensor& tensor, const Tensor& layout);
  records::Placed copy_visible(const ggml_tensor& node, const Part& result, std::span<const Part> visible);
  std::byte* bytes_of(const records::Placed& placed) const { return shared_memory_.bytes().data() + placed.offset; }
  std::optional<Stray> compute_watched(BuiltGraph& graph, const Op& op);

  Mapping shared_memory_;
  ggml_backend_t backend_;
  std::vector<Op> ops_;
  std::optional<DeviceMemory> memory_;
  std::pair<int, int> planned_;  // The stretch that `memory_` is for.
  int64_t inputs_end_;           // In the shared memory. Results follow.
  int64_t used_ = 0;
  std::vector<std::vector<std::byte>> filled_inputs_;
  std::array<const std::byte*, GGML_MAX_SRC> uploaded_{};
};

}  // namespace opdiff
