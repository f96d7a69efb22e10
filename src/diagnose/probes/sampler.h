// Layers repeat, so probes need only one op of each pattern, and one stretch of graph for each way that ops follow
// each other. The sampler picks those from a run as it goes by.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "diagnose/probes/spill.h"
#include "diagnose/results.h"
#include "graph/fragment.h"
#include "graph/op_stream.h"

namespace opdiff {

struct SampledOp {
  Fragment fragment;
  int64_t occurrences = 0;
  std::optional<trace::ContentHash> right_result;
};

struct Sample {
  std::vector<SampledOp> ops;
  std::vector<Fragment> stretches;  // Each ran on one backend.
  std::vector<Finding> misorders;   // From whole graphs, so they have no evidence.
  std::string failure;              // Why it is incomplete, if it is.
};

// For a replay: every op that has its values and a reference kernel.
Sample sample_of(OpStream& recording);

// No backend fuses more ops than this.
constexpr int longest_group = 10;

class Sampler {
 public:
  enum class Worth { none, unjudged, right };

  // Tensors that lie in these need no copy.

  void add_files(const std::vector<Mapping>& files) { spill_.add_files(files); }
  void add(const Op& op, Worth worth);
  void end_graph();
  Sample finish();

 private:
  using Inputs = std::array<Spill::Kept, std::tuple_size_v<decltype(Op::inputs)>>;
  struct Entry {
    uint64_t likeness = 0;  // Of its pattern, and of how it is tied to the ops before it.
    uint64_t layout = 0;    // Of its pattern, exactly.
    const Inputs* inputs = nullptr;
    bool is_taken = false;
  };

  uint64_t pattern_number(const Op& op, uint64_t layout);
  void consider(const Op& op, Worth worth);
  void keep_stretch(int begin, int end);
  void check_order();

  Spill spill_;
  Sample sample_;
  std::vector<const Inputs*> op_inputs_;
  std::vector<std::vector<const Inputs*>> stretch_inputs_;
  // An op is known to be wanted only once the ops after it have come. It then borrows the values of an earlier twin.
  std::unordered_map<uint64_t, Inputs> twins_;
  std::unordered_map<uint64_t, std::unordered_set<uint64_t>> families_;
  std::unordered_map<uint64_t, size_t> patterns_;  // Places in sample_.ops.
  std::unordered_set<uint64_t> contexts_, stretches_, orders_;
  std::vector<Op> graph_;
  std::vector<Entry> entries_;
  int still_wanted_ = 0;
  int64_t next_home_ = -1;
};

}  // namespace opdiff
