#include "faulty_backend/group.h"

#include <algorithm>

#include "faulty_backend/fault.h"
#include "faulty_backend/graph.h"

namespace opdiff::faulty {

Group::Group(std::span<ggml_tensor* const> tensors, const Fusion& fusion, CpuDelegate& cpu) : tensors_(tensors) {
  for (const ggml_tensor* tensor : tensors) {
    nodes_.emplace_back(*tensor, std::span<const Fault* const>{}, cpu);
  }
  for (std::size_t place = 0; place + 1 < tensors.size(); ++place) {
    if (is_view(tensors[place]->op) || std::ranges::contains(fusion.also_writes, place)) {
      continue;
    }
    std::byte* memory = registers_.emplace_back(ggml_nbytes(tensors[place])).data();
    nodes_[place].out().data = memory;
    for (std::size_t later = place + 1; later < tensors.size(); ++later) {
      for (std::size_t slot = 0; slot < GGML_MAX_SRC; ++slot) {
        if (const ggml_tensor* source = tensors[later]->src[slot];
            source != nullptr && storage_of(*source) == tensors[place]) {
          nodes_[later].src(slot).data = memory + source->view_offs;
        }
      }
    }
  }
}

ggml_tensor& Group::other_operand(std::size_t place) {
  return nodes_.at(place).src(tensors_[place]->src[0] == tensors_[place - 1] ? 1 : 0);
}

bool Group::compute() {
  for (Node& node : nodes_) {
    GGML_ASSERT(node.compute() == GGML_STATUS_SUCCESS);
  }
  return true;
}

}  // namespace opdiff::faulty
