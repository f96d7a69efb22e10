#pragma once

#include <unordered_map>
#include <unordered_set>

#include "diagnose/results.h"
#include "engines/llama_run.h"

namespace opdiff {

int32_t top_token(const Tensor& logits);

// Runs the same job on another device in step with the run under test, and measures how far that one drifts from it.
// Both get the same tokens. Only the results that this run reaches early are kept, so memory stays small.
class SecondRun {
 public:
  SecondRun(const LlamaJob& job, std::chrono::milliseconds timeout, Drift& drift);

  // Call these with the events of the run under test.
  void follow(const records::GraphBegins& graph);
  void follow(const LlamaRun::OpRan& ran, std::string_view local_verdict);
  void follow(const LlamaRun::StepEnds& end, int32_t next_token);

 private:
  struct Kept {
    std::vector<std::byte> bytes;
    Tensor tensor;
  };

  // Empty once the run has stopped.
  std::optional<LlamaRun::Event> next();
  template <typename Wanted>
  std::optional<Wanted> skip_to();
  void record(const Op& op, const Tensor& baseline, std::string_view local_verdict);

  LlamaRun run_;
  Drift& drift_;
  std::unordered_set<std::string> in_both_;
  std::unordered_map<std::string, Kept> early_;
  std::unordered_map<std::string, int> namesakes_;
  std::unordered_map<std::string, size_t> entries_;  // Places in drift_.tensors.
};

}  // namespace opdiff
