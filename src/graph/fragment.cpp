#include "graph/fragment.h"

#include <algorithm>

namespace opdiff {
namespace {

// Views and reads come from files too, and memory is only set aside for the ops' own tensors.
bool lies_in(const Part& part, const Part& whole) {
  return share_values(part, whole) && part.home.address >= whole.home.address &&
         part.home.address + part.layout.byte_span() <= whole.home.address + whole.layout.byte_span();
}

void note_reads(Op& writer, const Op& reader) {
  const Part result = result_of(writer);
  if (result.home.is_leaf) return;  // State is visible whole.
  for (size_t i = 0; i < reader.inputs.size(); ++i) {
    if (!reader.inputs[i] || reader.input_homes[i].storage != result.home.storage) continue;
    const Part read = part_of(reader.inputs[i], reader.input_homes[i]);
    const auto is_known = [&](const Part& known) { return is_same(known, read); };
    if (overlap(read, result) && std::ranges::none_of(writer.later_reads, is_known)) writer.later_reads.push_back(read);
  }
}

}  // namespace

Fragment Fragment::of(const Op& op) {
  Fragment fragment{opdiff::slice(std::span(&op, 1), 0, 1)};
  Op& copy = fragment.ops.front();
  copy.output_before = {};
  int64_t next_home = -1;
  give_homes(copy, next_home);
  for_each_tensor(copy, [&](Tensor& tensor, const Home&) { fragment.keep_copy(tensor); });
  return fragment;
}

void Fragment::give(Tensor& tensor, std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  tensor.data = owner->data();
  owners.push_back(owner);
}

void Fragment::keep_copy(Tensor& tensor) {
  if (tensor.data != nullptr) give(tensor, {tensor.data, tensor.data + tensor.byte_span()});
}

Fragment Fragment::slice(int begin, int end, Views views) const {
  return {opdiff::slice(ops, begin, end, views), owners};
}

std::vector<Op> slice(std::span<const Op> ops, int begin, int end, Views views) {
  std::vector<Op> taken;
  for (const Op& op : ops.subspan(begin, end - begin)) {
    Op& copy = taken.emplace_back(op);
    for (const Op& reader : ops.subspan(end)) note_reads(copy, reader);
    for (Part& read : copy.later_reads) {
      if (!lies_in(read, result_of(copy))) read = result_of(copy);
    }
    if (views == Views::all) continue;
    std::erase_if(copy.views, [&](const View& view) {
      return std::ranges::none_of(taken, [&](const Op& maker) {
        return lies_in(view.result, result_of(maker)) && lies_in(view.source, result_of(maker));
      });
    });
  }
  return taken;
}

std::vector<Part> visible_parts(std::span<const Op> ops, int index) {
  const Part result = result_of(ops[index]);
  bool is_read = false;
  for (const Op& later : ops.subspan(index + 1)) {
    if (overlap(result_of(later), result)) return {};
    is_read |= std::ranges::any_of(inputs_of(later), [&](const Part& input) { return share_values(input, result); });
  }
  const std::vector<Part>& reads = ops[index].later_reads;
  const bool is_whole = result.home.is_leaf || (reads.empty() && !is_read) || index + 1 == std::ssize(ops) ||
                        std::ranges::any_of(reads, [&](const Part& read) { return is_same(read, result); });
  return is_whole ? std::vector{result} : reads;
}

bool can_follow(std::span<const Op> earlier, const Op& next) {
  return std::ranges::all_of(inputs_of(next), [&](const Part& input) {
    const auto displaces = [&](const Part& part) {
      return part.home.storage != input.home.storage && overlap(part, input);
    };
    for (auto op = earlier.rbegin(); op != earlier.rend(); ++op) {
      const Part result = result_of(*op);
      if (lies_in(input, result)) return true;
      if (displaces(result) || std::ranges::any_of(inputs_of(*op), displaces)) return false;
    }
    return true;
  });
}

}  // namespace opdiff
