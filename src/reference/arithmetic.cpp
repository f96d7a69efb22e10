#include "reference/arithmetic.h"

#include <algorithm>
#include <array>

namespace opdiff {

std::span<const ArithmeticTraits> all_arithmetic() {
  using enum Arithmetic;
  static constexpr auto table = std::to_array<ArithmeticTraits>({
      {exact, "exact", Imitates::nothing, false,
       "The nearest value of the output type; for a quantised one, about as near as ggml's own encoding"},
      {float32, "float32", Imitates::nothing, false, "Every step in float32, sums in any order"},
      {float16_table, "float16 table", Imitates::nothing, false,
       "The argument and the function's value are rounded to float16, as in a look-up table"},
      {fast_sine, "fast functions", Imitates::nothing, false,
       "float32, with the sine, cosine, tanh and power of a GPU, as far off as Vulkan allows"},
      {float16_operands, "float16 operands", Imitates::nothing, false,
       "Both operands of a product are rounded to float16, which is imitated; sums are float32"},
      {bfloat16_operands, "bfloat16 operands", Imitates::bfloat16, false,
       "Both operands of a product are rounded to bfloat16, which is imitated; sums are float32"},
      {q8_blocks_of_32, "q8_0 activations", Imitates::q8_blocks_of_32, false,
       "Activations are rounded to 8 bits in blocks of 32, which is imitated; sums are float32"},
      {q8_blocks_of_256, "q8_K activations", Imitates::q8_blocks_of_256, false,
       "Activations are rounded to 8 bits in blocks of 256, which is imitated; sums are float32"},
      {float16_products, "float16 products", Imitates::nothing, true,
       "Operands and products have 11 significant bits (float16 or tf32); sums are float32"},
      {q8_float16_products, "q8_0 activations with float16 steps", Imitates::q8_blocks_of_32, true,
       "As q8_0 activations, with scales, block sums or attention sums in float16"},
      {float16_sums, "float16 sums", Imitates::nothing, true, "Operands, products and running sums are float16"},
      {bfloat16_result, "bfloat16 result", Imitates::bfloat16, true,
       "As bfloat16 operands, and the result passes through bfloat16"},
      {q8_exact_sums, "q8_1 activations", Imitates::q8_blocks_of_32, true,
       "As q8_0 activations, but the weights' offsets multiply sums of the unrounded activations"},
      {approximation, "approximated functions", Imitates::nothing, false,
       "float32, with polynomials for sigmoid, tanh, erf and the like, whose error is absolute: a tail may become 0"},
      {half_steps, "16-bit steps", Imitates::nothing, false,
       "An ONNX op on float16 or bfloat16 rounds its intermediate results to that type"},
      {int8_activations, "int8 activations", Imitates::nothing, false,
       "MatMulNBits at accuracy level 4 rounds activations to 8 bits in its own blocks, which is imitated"},
      {random_draws, "random draws", Imitates::nothing, false,
       "Each value is possible, and their mean and spread fit the distribution"},
      {ill_conditioned, "ill-conditioned float32", Imitates::nothing, false,
       "A long running sum, or a variance that cancels, loses more than 0.2%. This explains a fault, and excuses none"},
      {like_cpu, "compared with the CPU backend", Imitates::nothing, false,
       "For an op with no reference kernel: within 0.2% of the CPU backend's result for the same inputs"},
  });
  return table;
}

const ArithmeticTraits& traits(Arithmetic arithmetic) {
  return *std::ranges::find(all_arithmetic(), arithmetic, &ArithmeticTraits::id);
}

}  // namespace opdiff
