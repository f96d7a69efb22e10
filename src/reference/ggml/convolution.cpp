#include "reference/convolution.h"

#include "reference/ggml/rules.h"
#include "reference/pooling.h"
#include "reference/resize.h"
#include "reference/shapes.h"

namespace opdiff {
namespace {

// Input 0 holds the filters and input 1 the images. The parameters are `listed` strides, then as many paddings and
// dilations.
Window filter_window(const Op& op, int rank, int listed, const Dims& outputs) {
  std::array<Axis, 3> axes;
  for (int d = 0; d < rank; ++d) {
    axes[d] = {op.inputs[1].shape[d],    outputs[d], op.inputs[0].shape[d], op.params[d], op.params[listed + d],
               op.params[2 * listed + d]};
  }
  return Window(axes);
}

Work plan_im2col(const Op& op, Arithmetic) {
  const int rank = op.params[6] == 1 ? 2 : 1;
  const Tensor& x = op.inputs[1];
  const Dims& result = op.output.shape;
  return im2col(x, filter_window(op, rank, 2, {result[1], result[2]}), x.shape[rank], op.output.size());
}

Work plan_im2col_3d(const Op& op, Arithmetic) {
  const Tensor& x = op.inputs[1];
  const Dims& result = op.output.shape;
  const int64_t channels = op.params[9];
  require_fit(channels > 0 && x.shape[3] >= channels);
  const int64_t depth = result[3] / (x.shape[3] / channels);
  return im2col(x, filter_window(op, 3, 3, {result[1], result[2], depth}), channels, op.output.size());
}

Work plan_conv_2d(const Op& op, Arithmetic arithmetic) {
  const Tensor& x = op.inputs[1];
  return convolution(x, op.inputs[0], filter_window(op, 2, 2, op.output.shape), x.shape[2], op.output.size(),
                     arithmetic);
}

Work plan_conv_3d(const Op& op, Arithmetic arithmetic) {
  return convolution(op.inputs[1], op.inputs[0], filter_window(op, 3, 3, op.output.shape), op.params[9],
                     op.output.size(), arithmetic);
}

// The layout with channels fastest differs only in its strides.
Work plan_depthwise(const Op& op, Arithmetic) {
  return depthwise_convolution(op.inputs[1], op.inputs[0], filter_window(op, 2, 2, op.output.shape), op.output.size());
}

// All axes have one stride, and neither padding nor dilation. The filters are stored as [taps, filters, channels].
Work plan_transposed(const Op& op, int rank, Arithmetic arithmetic) {
  const Tensor& x = op.inputs[1];
  std::array<Axis, 3> axes;
  for (int d = 0; d < rank; ++d) axes[d] = {x.shape[d], op.output.shape[d], op.inputs[0].shape[d], op.params[0]};
  std::array order{0, 1, 2, 3};
  std::swap(order[rank], order[rank + 1]);
  return convolution(x, op.inputs[0].permuted(order), Window(axes, true), x.shape[rank], op.output.size(), arithmetic);
}

Work plan_transposed_1d(const Op& op, Arithmetic arithmetic) {
  if (op.params[1] != 0 || op.params[2] != 1) throw NoReference("it has padding or dilation, which ggml 0.12 forbids");
  return plan_transposed(op, 1, arithmetic);
}

Work plan_transposed_2d(const Op& op, Arithmetic arithmetic) { return plan_transposed(op, 2, arithmetic); }

// The parameters are the kind, then `rank` sizes, strides and paddings.
Work plan_pool(const Op& op, int rank, Pooling mean) {
  if (op.params[0] != 0 && op.params[0] != 1) throw NoReference("its kind of pooling is unknown");
  const Tensor& x = op.inputs[0];
  std::array<Axis, 3> axes;
  for (int d = 0; d < rank; ++d) {
    axes[d] = {x.shape[d], op.output.shape[d], op.params[1 + d], op.params[1 + rank + d], op.params[1 + 2 * rank + d]};
  }
  return pool(x, Window(axes), op.params[0] == 0 ? Pooling::maximum : mean, op.output.size());
}

Work plan_pool_1d(const Op& op, Arithmetic) { return plan_pool(op, 1, Pooling::mean_without_padding); }
Work plan_pool_2d(const Op& op, Arithmetic) { return plan_pool(op, 2, Pooling::mean_with_padding); }

Work plan_upscale(const Op& op, Arithmetic) {
  using enum Interpolation;
  constexpr int32_t align_corners = 1 << 8;
  constexpr int32_t antialias = 1 << 9;
  constexpr std::array modes{nearest, linear, cubic};
  const int32_t flags = op.params[0];
  if (flags == (1 | antialias)) return resize(op.inputs[0], antialiased_linear, false, op.output);
  // ggml also accepts antialiasing with aligned corners, but then cuts off one side of the filter.
  const int32_t mode = flags & ~align_corners;
  if (mode < 0 || mode >= std::ssize(modes)) throw NoReference("its mode of interpolation has no known definition");
  return resize(op.inputs[0], modes[mode], (flags & align_corners) != 0, op.output);
}

}  // namespace

Rules ggml_convolution_rules() {
  using enum Arithmetic;
  const std::vector dense{float32, float16_operands, float16_products, float16_sums};
  return {
      {"IM2COL", "", {exact}, plan_im2col},
      {"IM2COL_3D", "", {exact}, plan_im2col_3d},
      {"CONV_2D", "", dense, plan_conv_2d},
      {"CONV_3D", "", dense, plan_conv_3d},
      {"CONV_2D_DW", "", {float32}, plan_depthwise},
      {"CONV_TRANSPOSE_1D", "", dense, plan_transposed_1d},
      {"CONV_TRANSPOSE_2D", "", dense, plan_transposed_2d},
      {"POOL_1D", "", {float32}, plan_pool_1d},
      {"POOL_2D", "", {float32}, plan_pool_2d},
      {"UPSCALE", "", {float32}, plan_upscale},
  };
}

}  // namespace opdiff
