#pragma once

#include <memory>

#include "graph/parts.h"

namespace opdiff {

// Fusion depends on the views of the ops' own results. An optimiser's order depends on all.
enum class Views { own, all };

// Consecutive ops of one graph that outlive their stream. Every input has its values, so any stretch of them can run.
struct Fragment {
  std::vector<Op> ops;
  std::vector<std::shared_ptr<const void>> owners;  // Of the tensors' bytes.

  // Copies the op's tensors.
  static Fragment of(const Op& op);

  int size() const { return static_cast<int>(ops.size()); }
  // Points `tensor` at these bytes, and keeps them.
  void give(Tensor& tensor, std::vector<std::byte> bytes);
  // Points `tensor` at a copy of its bytes, if it has any.
  void keep_copy(Tensor& tensor);
  Fragment slice(int begin, int end, Views views = Views::own) const;
};

// Those ops, with what the ones after them read noted as later reads.
std::vector<Op> slice(std::span<const Op> ops, int begin, int end, Views views = Views::own);

// What can be seen of an op's result once all of `ops` have run. Of the rest, a backend need not write any.
std::vector<Part> visible_parts(std::span<const Op> ops, int index);

// Whether all that `next` takes from outside can be in memory before `earlier` run, and still be there for it.
bool can_follow(std::span<const Op> earlier, const Op& next);

}  // namespace opdiff
