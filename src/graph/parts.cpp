#include "graph/parts.h"

#include <algorithm>

#include "tensor/bytes.h"

namespace opdiff {

Part part_of(const Tensor& tensor, const Home& home) { return {{tensor.type, tensor.shape, tensor.strides}, home}; }

std::vector<Part> inputs_of(const Op& op) {
  std::vector<Part> parts;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (op.inputs[i]) parts.push_back(part_of(op.inputs[i], op.input_homes[i]));
  }
  return parts;
}

bool is_same(const Part& a, const Part& b) {
  return a.home.storage == b.home.storage && a.home.buffer == b.home.buffer && a.home.address == b.home.address &&
         a.layout.type == b.layout.type && a.layout.shape == b.layout.shape && a.layout.strides == b.layout.strides;
}

bool overlap(const Part& a, const Part& b) {
  return a.home.buffer == b.home.buffer && a.home.address < b.home.address + b.layout.byte_span() &&
         b.home.address < a.home.address + a.layout.byte_span();
}

std::vector<bool> covered_elements(const Part& whole, std::span<const Part> parts) {
  const Tensor& layout = whole.layout;
  std::vector<bool> bytes(layout.byte_span());
  for (const Part& part : parts) {
    if (!overlap(whole, part)) continue;
    const auto at = [&](int64_t offset) {
      return bytes.begin() + std::clamp<int64_t>(part.home.address - whole.home.address + offset, 0, std::ssize(bytes));
    };
    for_each_run(part.layout, [&](int64_t offset, int64_t size) { std::fill(at(offset), at(offset + size), true); });
  }
  std::vector<bool> elements;
  elements.reserve(layout.size());
  for_each_run(layout, [&](int64_t offset, int64_t size) {
    for (int64_t block = offset; block < offset + size; block += layout.type->block_bytes) {
      for (int64_t i = 0; i < layout.type->block; ++i) elements.push_back(bytes[block]);
    }
  });
  return elements;
}

void give_homes(Op& op, int64_t& next_number) {
  const auto give = [&](Home& home) {
    if (home.buffer == 0) home = {next_number, 0, next_number};
    --next_number;
  };
  std::ranges::for_each(op.input_homes, give);
  give(op.output_home);
}

}  // namespace opdiff
