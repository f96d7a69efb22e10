#include "diagnose/reshape/resize.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "diagnose/reshape/forms.h"
#include "tensor/bytes.h"

namespace opdiff {
namespace {

int64_t blocks_along(const Tensor& tensor, int d) { return tensor.shape[d] / (d == 0 ? tensor.type->block : 1); }

// A stride or an offset, once dimension `d` has changed from how it is in `old` to how it is in `now`.
int64_t moved(int64_t bytes, const Tensor& old, const Tensor& now, int d) {
  const int64_t span = blocks_along(old, d) * old.strides[d];
  return span == 0 ? bytes : bytes + bytes / span * (blocks_along(now, d) * old.strides[d] - span);
}

Tensor with_extent(const Tensor& old, int d, int64_t extent) {
  Tensor now = old;
  now.shape.at(d) = extent;
  for (int other = 0; other < 4; ++other) {
    const bool is_inner_twin = other < d && blocks_along(old, other) == 1 && old.strides[other] == old.strides[d];
    if (other != d && !is_inner_twin) now.strides[other] = moved(old.strides[other], old, now, d);
  }
  return now;
}

bool overlaps_itself(const Tensor& tensor) {
  std::array order{0, 1, 2, 3};
  std::ranges::stable_sort(order, {}, [&](int d) { return tensor.strides[d]; });
  int64_t span = tensor.type->block_bytes;
  for (const int d : order) {
    if (blocks_along(tensor, d) > 1 && tensor.strides[d] < span) return true;
    span += (blocks_along(tensor, d) - 1) * tensor.strides[d];
  }
  return false;
}

std::vector<std::byte> resampled(const Tensor& old, const Tensor& now, const Dims& start) {
  std::vector<std::byte> bytes(now.byte_span());
  const Type& type = *now.type;
  const bool has_plain_rows = old.strides[0] == type.block_bytes && now.strides[0] == type.block_bytes;
  for (int64_t flat = 0; flat < now.size();) {
    const Dims to = position(now.shape, flat);
    Dims from;
    for (int d = 0; d < 4; ++d) from[d] = (start[d] + to[d]) % old.shape[d];
    const int64_t count = has_plain_rows ? std::min(now.shape[0] - to[0], old.shape[0] - from[0]) : type.block;
    std::memcpy(&bytes[byte_offset(now, to)], old.data + byte_offset(old, from), count / type.block * type.block_bytes);
    flat += count;
  }
  return bytes;
}

class Resizer {
 public:
  Resizer(const Fragment& old, const Axis& axis, int64_t start, int64_t length)
      : old_(old), axis_(axis), start_(start), length_(length) {}

  std::optional<Fragment> resize() {
    Fragment now = old_;
    bool is_valid = true;
    for (size_t i = 0; i < now.ops.size(); ++i) {
      Op& op = now.ops[i];
      op.output.data = nullptr;
      for_each_tensor(op, [&](Tensor& tensor, Home& home) {
        const Part part = part_of(tensor, home);
        const Change change = change_of(part);
        home = home_of(part);
        if (change.layout.shape == tensor.shape) return;
        is_valid &= !overlaps_itself(change.layout);
        const Tensor before = std::exchange(tensor, change.layout);
        if (is_valid && before.data != nullptr) now.give(tensor, resampled(before, tensor, change.start));
      });
      const std::optional<Form> form = form_of(op);
      if (!is_valid || !form || !form->choice) continue;
      const int table = form->choice->table;
      const int64_t shift =
          change_of(part_of(old_.ops[i].inputs[table], old_.ops[i].input_homes[table])).start[form->choice->dimension];
      is_valid = mend_indices(now, op, [&](int64_t index, int64_t) { return index - shift; });
    }
    return is_valid ? std::optional(now.slice(0, now.size())) : std::nullopt;
  }

 private:
  struct Change {
    Tensor layout;
    Dims start{};
    int64_t offset = 0;
  };

  Change change_of(const Part& part, int64_t offset = 0) const {
    Change change{part.layout, {}, offset};
    for (const auto& [on_axis, d] : axis_.slots) {
      if (!is_same(on_axis, part)) continue;
      const int64_t extent = part.layout.shape[d];
      const int64_t multiple = extent % axis_.extent == 0 ? extent / axis_.extent : 1;
      const Tensor before = std::exchange(change.layout, with_extent(change.layout, d, length_ * multiple));
      change.start[d] = start_ * multiple;
      change.offset = moved(change.offset, before, change.layout, d);
    }
    return change;
  }

  // Tensors that started at one address still do. All others get a buffer of their own, since they may have grown.
  Home home_of(const Part& part) {
    const Home& home = part.home;
    const auto writer = std::ranges::find(old_.ops, home.storage, [](const Op& op) { return op.output_home.storage; });
    const auto starts_here = [&](const Op& op) {
      return op.output_home.buffer == home.buffer && op.output_home.address == home.address;
    };
    if (writer == old_.ops.end() && std::ranges::none_of(old_.ops, starts_here)) {
      auto known = std::ranges::find_if(loners_, [&](const Part& other) { return is_same(part, other); });
      if (known == loners_.end()) known = loners_.insert(known, part);
      const int64_t number = -1 - (known - loners_.begin());
      return {number,
              home.address % kept_alignment,
              first_free_storage() + number,
              home.is_leaf,
              home.is_unlinked,
              home.node,
              home.phase};
    }
    int64_t base = home.address;
    int64_t offset = 0;
    if (writer != old_.ops.end()) {
      for (const Op& op : old_.ops) {
        for_each_tensor(op, [&](const Tensor&, const Home& other) {
          base = other.storage == home.storage ? std::min(base, other.address) : base;
        });
      }
      offset = change_of(result_of(*writer), home.address - base).offset;
    }
    const int64_t buffer = buffers_.try_emplace({home.buffer, base}, std::ssize(buffers_) + 1).first->second;
    return {buffer,    base % kept_alignment + offset, home.storage, home.is_leaf, home.is_unlinked, home.node,
            home.phase};
  }

  int64_t first_free_storage() const {
    int64_t lowest = 0;
    for (const Op& op : old_.ops)
      for_each_tensor(op, [&](const Tensor&, const Home& home) { lowest = std::min(lowest, home.storage); });
    return lowest;
  }

  const Fragment& old_;
  const Axis& axis_;
  int64_t start_, length_;
  std::vector<Part> loners_;
  std::map<std::pair<int64_t, int64_t>, int64_t> buffers_;
};

}  // namespace

bool mend_indices(Fragment& fragment, Op& op, const std::function<int64_t(int64_t, int64_t)>& renumber) {
  const Form::Choice choice = *form_of(op)->choice;
  Tensor& indices = op.inputs[choice.indices];
  const int64_t length = op.inputs[choice.table].shape[choice.dimension];
  if (length == 0 || (choice.is_unique && indices.shape[0] > length)) return false;
  std::vector<double> values = indices.values();
  std::set<int64_t> used;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (i % indices.shape[0] == 0 || !choice.is_unique) used.clear();
    int64_t index = (renumber(static_cast<int64_t>(values[i]), i) % length + length) % length;
    while (!used.insert(index).second) index = (index + 1) % length;
    values[i] = static_cast<double>(index);
  }
  fragment.give(indices, encode(indices, values));
  return true;
}

std::optional<Fragment> resized(const Fragment& fragment, const Axis& axis, int64_t start, int64_t length) {
  if (length % axis.granule != 0 || start % axis.granule != 0) return std::nullopt;
  return Resizer(fragment, axis, start, length).resize();
}

}  // namespace opdiff
