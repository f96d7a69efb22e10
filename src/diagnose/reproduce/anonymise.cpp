#include "diagnose/reproduce/anonymise.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <random>

#include "base/error.h"
#include "diagnose/reshape/forms.h"
#include "diagnose/reshape/resize.h"
#include "tensor/bytes.h"

namespace opdiff {
namespace {

// Odd seeds take the size of the largest value instead of the typical one, for faults that need outliers.
std::vector<double> generated(const Tensor& tensor, std::mt19937& random, bool follows_largest) {
  std::vector<double> values = tensor.values();
  double squares = 0;
  double low = 0;
  double high = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) continue;
    squares += value * value;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const double size = follows_largest ? std::max(-low, high) : 2 * std::sqrt(squares / std::ssize(values));
  const double limit =
      std::min(std::exp2(std::round(std::log2(size))), tensor.type->is_quantised() ? INFINITY : tensor.type->largest);
  std::uniform_real_distribution<double> draw(low < 0 ? -limit : 0, high > 0 ? limit : 0);
  for (int64_t first = 0; first < std::ssize(values); first += tensor.shape[0]) {
    const std::span row = std::span(values).subspan(first, tensor.shape[0]);
    if (std::ranges::all_of(row, [](double value) { return value == 0 || !std::isfinite(value); })) continue;
    for (double& value : row) value = std::isfinite(value) ? draw(random) : value;
  }
  return values;
}

}  // namespace

Fragment anonymised(Fragment ops, uint32_t seed) {
  std::mt19937 random(seed);
  for (int number = 0; Op& op : ops.ops) {
    op.name = std::format("op{}", number++);
    op.group = op.source = "";
    op.output.data = nullptr;
    const std::optional<Form> form = form_of(op);
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      Tensor& input = op.inputs[i];
      if (!input) continue;
      if (form && form->choice && form->choice->indices == i) {
        if (!mend_indices(ops, op, [&](int64_t, int64_t) { return random(); }))
          throw Error("its indices cannot be replaced");
      } else if (input.type->kind == Type::Kind::integer) {
        // Positions and the slots of states. Any other integers may be tokens.
        const bool is_structure = op.op == "ROPE" || op.op == "SSM_SCAN";
        std::vector<double> values = input.values();
        for (double& value : values) value = is_structure ? value : static_cast<double>(random() % 100);
        ops.give(input, encode(input, values));
      } else if (input.type->is_quantised() && input.type->quantise == nullptr) {
        throw Error(std::format("ggml cannot make {} values without an importance matrix", input.type->name));
      } else {
        ops.give(input, encode(input, generated(input, random, seed % 2 == 1)));
      }
    }
  }
  return ops;
}

}  // namespace opdiff
