#include "diagnose/reshape/layouts.h"

#include <algorithm>
#include <cstring>
#include <format>

#include "diagnose/reshape/forms.h"
#include "tensor/bytes.h"

namespace opdiff {

std::string Layout::description() const {
  return std::format("{} input {}",
                     kind == Kind::gaps ? "gaps between the rows of" : "rows and planes swapped in memory for", input);
}

std::vector<Layout> layouts_of(const Op& op) {
  std::vector<Layout> layouts;
  for (const char digit : form_of(op).value_or(Form()).strided) {
    const int index = digit - '0';
    const Tensor& input = op.inputs[index];
    if (!input || input.rows() < 2 || input.strides[0] != input.type->block_bytes) continue;
    layouts.push_back({index, Layout::Kind::gaps});
    // ggml_glu asks for evenly spaced rows.
    if (input.shape[1] > 1 && input.shape[2] > 1 && op.op != "GLU") layouts.push_back({index, Layout::Kind::swapped});
  }
  return layouts;
}

Fragment with_layout(Fragment fragment, const Layout& layout) {
  Op& op = fragment.ops.front();
  const Tensor old = op.inputs[layout.input];
  Tensor& now = op.inputs[layout.input];
  const int64_t row = old.shape[0] / old.type->block * old.type->block_bytes;
  const Dims& shape = old.shape;
  now.strides = layout.kind == Layout::Kind::gaps
                    ? Dims{old.strides[0], 2 * row, 2 * row * shape[1], 2 * row * shape[1] * shape[2]}
                    : Dims{old.strides[0], row * shape[2], row, row * shape[1] * shape[2]};
  std::vector<std::byte> bytes(now.byte_span());
  for (int64_t first = 0; first < old.size(); first += shape[0]) {
    const Dims at = position(shape, first);
    std::memcpy(&bytes[byte_offset(now, at)], old.data + byte_offset(old, at), row);
  }
  fragment.give(now, std::move(bytes));
  int64_t unused = -1;
  for_each_tensor(
      op, [&](const Tensor&, const Home& home) { unused = std::min({unused, home.buffer - 1, home.storage - 1}); });
  op.input_homes[layout.input] = {unused, 0, unused};
  return fragment;
}

std::optional<Fragment> with_reused_input(Fragment group, int input) {
  const Op& first = group.ops.front();
  const Op& last = group.ops.back();
  if (!first.inputs[input] || first.input_homes[input].is_leaf || last.output_home.is_leaf) return std::nullopt;
  const Home freed = first.input_homes[input];
  const Home old = last.output_home;
  const Part moved{result_of(last).layout, {freed.buffer, freed.address, old.storage}};
  const auto is_in_the_way = [&](const Part& part) { return overlap(part, moved) || part.home.storage == old.storage; };
  if (std::ranges::any_of(inputs_of(last), is_in_the_way)) return std::nullopt;
  for (Op& op : group.ops) {
    for_each_tensor(op, [&](const Tensor&, Home& home) {
      if (home.storage == old.storage) home = {freed.buffer, home.address - old.address + freed.address, old.storage};
    });
  }
  return group;
}

}  // namespace opdiff
