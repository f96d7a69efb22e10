// How the tensors of a graph relate in memory.
#pragma once

#include "graph/op.h"

namespace opdiff {

Part part_of(const Tensor& tensor, const Home& home);
inline Part result_of(const Op& op) { return part_of(op.output, op.output_home); }
std::vector<Part> inputs_of(const Op& op);

bool is_same(const Part& a, const Part& b);
// Whether their spans meet, be it through a view or through the reuse of memory.
bool overlap(const Part& a, const Part& b);
// Whether their spans meet within one storage, so that what is written to one may be read from the other.
inline bool share_values(const Part& a, const Part& b) { return a.home.storage == b.home.storage && overlap(a, b); }

// For each element of `whole`, in flat order, whether any of `parts` covers it.
std::vector<bool> covered_elements(const Part& whole, std::span<const Part> parts);

// Gives each tensor whose home is unknown one of its own. `next_number` is negative, and counts down.
void give_homes(Op& op, int64_t& next_number);

// Calls `visit(tensor, home)` for the op's inputs, its result, its views and its later reads.
template <typename AnyOp, typename Visit>
void for_each_tensor(AnyOp& op, Visit visit) {
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (op.inputs[i]) visit(op.inputs[i], op.input_homes[i]);
  }
  visit(op.output, op.output_home);
  for (auto& view : op.views) {
    visit(view.result.layout, view.result.home);
    visit(view.source.layout, view.source.home);
  }
  for (auto& read : op.later_reads) visit(read.layout, read.home);
}

}  // namespace opdiff
