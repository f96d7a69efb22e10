#pragma once

#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "diagnose/results.h"
#include "graph/op_stream.h"

namespace opdiff {

// Runs the same job on another device in step with the run under test, and measures how far that one drifts from it.
// Both get the same tokens. Only the results that this run reaches early are kept, so memory stays small.
class SecondRun {
 public:
  explicit SecondRun(std::unique_ptr<OpStream> run) : run_(std::move(run)), drift_{device().name} {}

  const Device& device() const { return run_->info().device; }
  const Drift& drift() const { return drift_; }

  // Call these with the events of the run under test.
  void follow(const GraphBegins& graph);
  void follow(const OpRan& ran, std::string_view local_verdict);
  void follow(const StepEnds& end, int32_t next_token);

 private:
  struct Kept {
    std::vector<std::byte> bytes;
    Tensor tensor;
  };

  // Empty once the run has stopped.
  std::optional<OpStream::Event> next();
  template <typename Wanted>
  std::optional<Wanted> skip_to();
  void follow_node(const Op& op, std::string_view local_verdict);
  void record(const Op& op, const Tensor& baseline, std::string_view local_verdict);

  std::unique_ptr<OpStream> run_;
  Drift drift_;
  int step_ = 0;
  bool is_at_graph_ = false;  // This run has already begun its next graph.
  bool has_parted_ = false;   // The runs have taken different paths through this ONNX graph.
  std::unordered_set<std::string> in_both_;
  std::unordered_map<std::string, Kept> early_;
  std::unordered_map<std::string, int> namesakes_;
  std::unordered_map<std::string, size_t> entries_;  // Places in drift_.tensors.
};

}  // namespace opdiff
