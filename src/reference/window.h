// A window that slides over planes of up to three dimensions: the geometry of im2col, convolution and pooling.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "reference/work.h"

namespace opdiff {

// At output position p, tap t reads the input at p * stride + t * dilation - padding.
struct Axis {
  int64_t input = 1;
  int64_t output = 1;  // Given, so the padding at the far end needs no field.
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
};

// Inputs, positions and taps are numbered within one plane, with axis 0 fastest.
class Window {
 public:
  static constexpr int64_t outside = -1;

  // Throws NoReference if an axis makes no sense. In a transposed window, the input and output trade places in Axis's
  // formula.
  explicit Window(const std::array<Axis, 3>& axes, bool is_transposed = false);

  int64_t inputs() const { return axes_[0].input * axes_[1].input * axes_[2].input; }
  int64_t positions() const { return axes_[0].output * axes_[1].output * axes_[2].output; }
  int64_t taps() const { return axes_[0].taps * axes_[1].taps * axes_[2].taps; }

  // For each of `count` positions from `first` on, the input under each tap, or `outside`.
  std::vector<int64_t> sources(int64_t first, int64_t count) const;

 private:
  int64_t source(const Axis& axis, int64_t position, int64_t tap) const;

  std::array<Axis, 3> axes_;
  bool is_transposed_;
};

// As Tensor::read_flat.
void read_floats(const Tensor& x, int64_t first, std::span<float> values);

// A tensor's elements in flat order, decoded once because windows overlap.
class Planes {
 public:
  Planes(const Tensor& x, int64_t plane_size);

  int64_t count() const { return std::ssize(*elements_) / plane_size_; }
  const float* operator[](int64_t plane) const { return &(*elements_)[plane * plane_size_]; }

  // Fills `patch` with what `sources` names in each plane from `first_plane` on. Outside them lie zeros.
  void gather(int64_t first_plane, std::span<const int64_t> sources, std::span<float> patch) const;

 private:
  int64_t plane_size_;
  std::shared_ptr<std::vector<float>> elements_;
};

struct WindowResult {
  double value = 0;
  double slack = 0;
};

// Work for an op whose output planes each come from one input plane. `reduce` gets one position's sources.
Work by_windows(const Window& window, int64_t planes,
                std::function<WindowResult(int64_t plane, std::span<const int64_t> sources)> reduce);

}  // namespace opdiff
