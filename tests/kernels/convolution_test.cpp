#include <algorithm>
#include <cmath>

#include "harness.h"

namespace opdiff::testing {
namespace {

// One axis of a window that fits its input, and whose first position touches it.
struct Axis {
  Axis(Case& c, int64_t largest)
      : taps(c.between(1, 4)),
        stride(c.between(1, 3)),
        dilation(c.between(1, 2)),
        padding(c.between(0, taps - 1) * dilation),
        input(std::max<int64_t>((taps - 1) * dilation + 1 - padding, 2) + c.between(0, largest)) {}

  int taps, stride, dilation, padding;
  int64_t input;
};

// Centred, or same-signed like pixels and the outputs of ReLU.
Case::Values pixels(Case& c) {
  const float scale = std::pow(10.0F, c.uniform(-1, 2));
  const float mean = c.one_of({0.0F, 0.0F, 3.0F});
  return [=, &c] { return scale * (mean + c.normal()); };
}

ggml_type real_type(Case& c) { return c.one_of({GGML_TYPE_F32, GGML_TYPE_F16}); }

// Most CPU kernels take a plane to be contiguous, so only the planes are apart.
ggml_tensor* spaced_planes(Case& c, ggml_type type, const Dims& shape, const Case::Values& values = {}) {
  ggml_tensor* all = c.packed(type, {shape[0], shape[1] + c.between(0, 2), shape[2], shape[3]}, values);
  return ggml_view_4d(c.context, all, shape[0], shape[1], shape[2], shape[3], all->nb[1], all->nb[2], all->nb[3], 0);
}

const Property im2col_1d(
    "IM2COL",
    [](Case& c) {
      const Axis w(c, 200);
      const int64_t channels = c.between(1, 30);
      const ggml_type type = real_type(c);
      ggml_tensor* filters = c.packed(type, {w.taps, channels, 2, 1});
      ggml_tensor* x = c.strided(type == GGML_TYPE_F16 ? real_type(c) : type, {w.input, channels, c.between(1, 3), 1});
      return ggml_im2col(c.context, filters, x, w.stride, 0, w.padding, 0, w.dilation, 0, false, type);
    },
    "1D");

const Property im2col_2d(
    "IM2COL",
    [](Case& c) {
      const Axis w(c, 20);
      const Axis h(c, 20);
      const int64_t channels = c.between(1, 12);
      const ggml_type type = real_type(c);
      ggml_tensor* filters = c.packed(type, {w.taps, h.taps, channels, 2});
      ggml_tensor* x = spaced_planes(c, GGML_TYPE_F32, {w.input, h.input, channels, c.between(1, 3)}, pixels(c));
      return ggml_im2col(c.context, filters, x, w.stride, h.stride, w.padding, h.padding, w.dilation, h.dilation, true,
                         type);
    },
    "2D");

const Property im2col_3d("IM2COL_3D", [](Case& c) {
  const Axis w(c, 8);
  const Axis h(c, 6);
  const Axis d(c, 4);
  const int64_t channels = c.between(1, 4);
  const ggml_type type = real_type(c);
  ggml_tensor* filters = c.packed(type, {w.taps, h.taps, d.taps, channels * 2});
  ggml_tensor* x = c.strided(GGML_TYPE_F32, {w.input, h.input, d.input, channels * c.between(1, 2)}, pixels(c));
  return ggml_im2col_3d(c.context, filters, x, channels, w.stride, h.stride, d.stride, w.padding, h.padding, d.padding,
                        w.dilation, h.dilation, d.dilation, type);
});

const Property conv_2d("CONV_2D", [](Case& c) {
  const Axis w(c, 24);
  const Axis h(c, 12);
  const int64_t channels = c.between(1, 40);
  ggml_tensor* filters = c.packed(real_type(c), {w.taps, h.taps, channels, c.between(1, 20)});
  ggml_tensor* x = c.scattered(GGML_TYPE_F32, {w.input, h.input, channels, c.between(1, 2)}, pixels(c));
  return ggml_conv_2d_direct(c.context, filters, x, w.stride, h.stride, w.padding, h.padding, w.dilation, h.dilation);
});

const Property conv_3d("CONV_3D", [](Case& c) {
  const Axis w(c, 8);
  const Axis h(c, 6);
  const Axis d(c, 4);
  const auto [channels, filter_count, images, unused] = c.shape({8, 10, 2, 1});
  ggml_tensor* filters = c.packed(real_type(c), {w.taps, h.taps, d.taps, channels * filter_count});
  ggml_tensor* x = c.scattered(GGML_TYPE_F32, {w.input, h.input, d.input, channels * images}, pixels(c));
  return ggml_conv_3d_direct(c.context, filters, x, w.stride, h.stride, d.stride, w.padding, h.padding, d.padding,
                             w.dilation, h.dilation, d.dilation, channels, images, filter_count);
});

const Property conv_2d_dw("CONV_2D_DW", [](Case& c) {
  const Axis w(c, 40);
  const Axis h(c, 20);
  const int64_t channels = c.between(1, 21);
  const int64_t images = c.between(1, 2);
  ggml_tensor* filters = nullptr;
  ggml_tensor* x = nullptr;
  if (c.coin()) {
    filters = c.packed(GGML_TYPE_F32, {w.taps, h.taps, 1, channels});
    x = c.packed(GGML_TYPE_F32, {w.input, h.input, channels, images}, pixels(c));
  } else {
    filters = ggml_permute(c.context, c.packed(GGML_TYPE_F32, {channels, 1, w.taps, h.taps}), 3, 2, 0, 1);
    x = ggml_permute(c.context, c.packed(GGML_TYPE_F32, {channels, w.input, h.input, images}, pixels(c)), 2, 0, 1, 3);
  }
  return ggml_conv_2d_dw_direct(c.context, filters, x, w.stride, h.stride, w.padding, h.padding, w.dilation,
                                h.dilation);
});

const Property conv_transpose_1d("CONV_TRANSPOSE_1D", [](Case& c) {
  const Dims shape = c.shape({16, 12, 70, 1});
  ggml_tensor* filters = c.strided(real_type(c), shape);
  ggml_tensor* x = c.strided(GGML_TYPE_F32, {c.between(1, 40), shape[2], 1, 1}, pixels(c));
  return ggml_conv_transpose_1d(c.context, filters, x, c.between(1, 8), 0, 1);
});

// One image only: the CPU kernel leaves every later one at zero.
const Property conv_transpose_2d("CONV_TRANSPOSE_2D", [](Case& c) {
  const Dims shape = c.shape({4, 4, 10, 40});
  ggml_tensor* filters = spaced_planes(c, real_type(c), shape);
  ggml_tensor* x = c.strided(GGML_TYPE_F32, {c.between(1, 12), c.between(1, 8), shape[3], 1}, pixels(c));
  return ggml_conv_transpose_2d_p0(c.context, filters, x, c.between(1, 3));
});

ggml_op_pool pooling(Case& c) { return c.one_of({GGML_OP_POOL_MAX, GGML_OP_POOL_AVG}); }

const Property pool_1d("POOL_1D", [](Case& c) {
  const int taps = c.one_of({2, 3, 5, 100});
  const Dims shape{taps + c.between(0, 200), c.between(1, 6), c.between(1, 3), c.between(1, 2)};
  ggml_tensor* x = c.packed(real_type(c), shape, pixels(c));
  const ggml_op_pool kind = pooling(c);
  const int stride = c.between(1, taps + 1);
  return ggml_pool_1d(c.context, x, kind, taps, stride, c.between(0, taps - 1));
});

const Property pool_2d("POOL_2D", [](Case& c) {
  Axis w(c, 40);
  Axis h(c, 20);
  for (Axis* axis : {&w, &h}) axis->padding /= axis->dilation;
  const Dims shape{w.input + w.taps, h.input + h.taps, c.between(1, 12), c.between(1, 2)};
  ggml_tensor* x = spaced_planes(c, real_type(c), shape, pixels(c));
  const float half = c.one_of({0.0F, 0.5F});  // Half a padding adds to the far end only.
  return ggml_pool_2d(c.context, x, pooling(c), w.taps, h.taps, w.stride, h.stride, w.padding + half, h.padding + half);
});

Generator upscale(uint32_t mode, uint32_t optional_flag) {
  return [=](Case& c) {
    const Dims from = c.shape({c.one_of({6, 40, 700}), 12, 3, 2});
    Dims to = from;
    for (int d = 0; d < (c.coin() ? 2 : 4); ++d) {
      to[d] = c.coin() ? from[d] * c.between(1, 4) : c.between(1, 3 * from[d]);
    }
    ggml_tensor* x = c.scattered(GGML_TYPE_F32, from, pixels(c));
    return ggml_interpolate(c.context, x, to[0], to[1], to[2], to[3], mode | (c.coin() ? optional_flag : 0));
  };
}

const Property nearest("UPSCALE", upscale(GGML_SCALE_MODE_NEAREST, GGML_SCALE_FLAG_ALIGN_CORNERS), "nearest");
const Property bilinear("UPSCALE", upscale(GGML_SCALE_MODE_BILINEAR, GGML_SCALE_FLAG_ALIGN_CORNERS), "bilinear");
const Property bicubic("UPSCALE", upscale(GGML_SCALE_MODE_BICUBIC, GGML_SCALE_FLAG_ALIGN_CORNERS), "bicubic");
const Property antialias("UPSCALE", upscale(GGML_SCALE_MODE_BILINEAR | uint32_t{GGML_SCALE_FLAG_ANTIALIAS}, 0),
                         "antialias");

}  // namespace
}  // namespace opdiff::testing
