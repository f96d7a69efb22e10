#include "faulty_backend/node.h"

#include <cstring>

#include "faulty_backend/buffer.h"
#include "faulty_backend/cpu_delegate.h"
#include "faulty_backend/fault.h"

namespace opdiff::faulty {
namespace {

ggml_tensor on_host(const ggml_tensor& tensor) {
  ggml_tensor copy = tensor;
  copy.data = host_address(tensor);
  return copy;
}

// Returns the memory that `tensor` now points to.
std::vector<std::byte> detach(ggml_tensor& tensor) {
  const std::byte* first = address(tensor, {});
  std::vector<std::byte> memory(first, first + ggml_nbytes(&tensor));
  tensor.data = memory.data();
  return memory;
}

}  // namespace

Node::Node(const ggml_tensor& tensor, std::span<const Fault* const> faults, CpuDelegate& cpu)
    : out_(on_host(tensor)), pending_(faults), cpu_(&cpu) {
  for (std::size_t slot = 0; slot < sources_.size(); ++slot) {
    if (has_src(slot)) {
      src(slot) = on_host(*tensor.src[slot]);
      out_.src[slot] = &src(slot);
    }
  }
}

int Node::threads() const { return cpu_->requested_threads; }

ggml_tensor& Node::copy_src(std::size_t slot) {
  private_memory_.push_back(detach(src(slot)));
  return src(slot);
}

void Node::gather_src(std::size_t slot, std::size_t dim, std::int64_t count,
                      const std::function<std::int64_t(std::int64_t)>& pick) {
  const ggml_tensor original = src(slot);
  ggml_tensor& gathered = src(slot);
  gathered.ne[dim] = count;
  assume_contiguous(gathered);
  gathered.data = private_memory_.emplace_back(ggml_nbytes(&gathered)).data();

  ggml_tensor blocks = gathered;
  blocks.ne[0] /= ggml_blck_size(gathered.type);
  for_each_index(blocks, [&](Index to) {
    Index from = to;
    from[dim] = pick(to[dim]);
    std::memcpy(address(gathered, to), address(original, from), ggml_type_size(gathered.type));
  });
}

ggml_status Node::compute() {
  while (!pending_.empty()) {
    const Fault& fault = *pending_.front();
    pending_ = pending_.subspan(1);
    if (fault.op == out_.op && fault.plant != nullptr) {
      fault.plant(*this);
    }
  }
  if (!status_) {
    status_ = cpu_->compute(out_);
  }
  return *status_;
}

void Node::compute_only_before(std::int64_t first) {
  ggml_tensor old = out_;
  private_memory_.push_back(detach(old));
  compute();
  for_each_index(out_, [&](Index index) {
    if (index[0] >= first) {
      std::memcpy(address(out_, index), address(old, index), ggml_type_size(out_.type));
    }
  });
}

void Node::compute_then_map(const std::function<float(float, float)>& function) {
  const ggml_tensor input = copy_src(0);  // An in-place op overwrites the original.
  compute();
  for_each_index(out_, [&](Index index) { set(out_, index, function(get(input, index), get(out_, index))); });
}

}  // namespace opdiff::faulty
