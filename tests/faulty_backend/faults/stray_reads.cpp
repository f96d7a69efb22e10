// Ops that read memory which is not theirs and multiply it by zero. That is harmless until it holds NaN or Inf.
#include <vector>

#include "faulty_backend/fault.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

// Kernels take the terms of a sum in steps of this many.
constexpr std::int64_t step = 512;

// The sum of zero times each value that the last step takes from beyond a row.
float overrun(const ggml_tensor& tensor, const Index& row, std::int64_t count) {
  ggml_tensor beyond = tensor;
  beyond.data = address(tensor, row) + ggml_row_size(tensor.type, tensor.ne[0]);
  beyond.ne[0] = count;
  float sum = 0.0F;
  for (const float value : count > 0 ? read_row(beyond, {}) : std::vector<float>{}) {
    sum += 0.0F * value;
  }
  return sum;
}

void activations_past_tail(Node& node) {
  std::vector<float> extras;
  for_each_row(node.src(1),
               [&](Index row) { extras.push_back(overrun(node.src(1), row, shortfall(node.src(1).ne[0], 48))); });
  node.compute();
  const ggml_tensor& out = node.out();
  for_each_index(
      out, [&](Index at) { set(out, at, get(out, at) + extras[at[1] + (out.ne[1] * (at[2] + (out.ne[2] * at[3])))]); });
}

std::size_t row_padding(const ggml_tensor& tensor) {
  return ggml_is_quantized(tensor.type) ? ggml_row_size(tensor.type, shortfall(tensor.ne[0], step)) : 0;
}

void uncleared_padding(Node& node) {
  const ggml_tensor& weights = node.src(0);
  if (!ggml_is_quantized(weights.type) || !ggml_is_matrix(&weights)) {
    return;
  }
  const float extra = overrun(weights, {0, weights.ne[1] - 1}, shortfall(weights.ne[0], step));
  node.compute();
  for_each_row(node.out(), [&](Index index) {
    index[0] = weights.ne[1] - 1;
    set(node.out(), index, get(node.out(), index) + extra);
  });
}

void uncleared_output(Node& node) {
  const ggml_tensor& out = node.out();
  std::vector<float> before;
  for_each_index(out, [&](Index index) { before.push_back(get(out, index)); });
  node.compute();
  auto old = before.begin();
  for_each_index(out, [&](Index index) { set(out, index, get(out, index) + (0.0F * *old++)); });
}

}  // namespace

std::vector<Fault> stray_read_faults() {
  return {
      {"read-past-tail", GGML_OP_MUL_MAT, on("llama"),
       "activations are read in steps of 48, with zero weights beyond the row", activations_past_tail,
       Kind::uninitialised_read, FieldKind::read_past_tail},
      {.name = "read-uncleared-padding",
       .op = GGML_OP_MUL_MAT,
       .trigger = on("llama", "q8_0"),
       .description = "quantised weights are padded to 512 terms, and the padding is read but never cleared",
       .plant = uncleared_padding,
       .kind = Kind::uninitialised_read,
       .field_kind = FieldKind::read_past_tail,
       .padding = row_padding},
      {"read-uncleared-output", GGML_OP_MUL_MAT_ID, on("moe"), "the sum starts from zero times what the output held",
       uncleared_output, Kind::uninitialised_read, FieldKind::read_past_tail},
  };
}

}  // namespace opdiff::faulty
