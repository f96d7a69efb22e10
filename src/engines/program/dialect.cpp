#include "engines/program/dialect.h"

#include <algorithm>

namespace opdiff {
namespace {

// Forks have given one name to different blocks. However a tensor is permuted, one stride separates its blocks.
bool is_known_type(const records::Placed& tensor) {
  if (tensor.type.empty()) return true;
  const Type* type = find_type(tensor.type);
  return type != nullptr && (!type->is_quantised() || std::ranges::contains(tensor.strides, type->block_bytes));
}

}  // namespace

void screen_dialect(records::Placed& tensor) {
  if (is_known_type(tensor)) return;
  tensor = {"i8", tensor.shape, Tensor::packed(types::i8, tensor.shape, nullptr).strides, records::Placed::nowhere};
}

void screen_dialect(records::OpBegins& op, const std::string& /*library*/) {
  const auto screen = [&](records::Placed& tensor) {
    if (!is_known_type(tensor)) op.unreadable = "opdiff does not know the program's type " + tensor.type;
    screen_dialect(tensor);
  };
  std::ranges::for_each(op.inputs, screen);
  screen(op.output_before);
}

}  // namespace opdiff
