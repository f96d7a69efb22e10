// The weights with which a resampled element reads one dimension of its input.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace opdiff {

struct Tap {
  int64_t source;
  double weight;
  std::array<double, 2> shifts{};  // How the weight changes at the two ends of the coordinate's error.
};

// How one output index reads one dimension of the input.
struct Filter {
  std::vector<Tap> taps;
  double weight_error = 0;  // Absolute.
};

struct Blending {
  bool is_cubic = false;  // Keys' kernel, or else a triangle.
  double cubic_a = -0.75;
  double stretch = 1;          // Above 1 for antialiasing.
  bool drops_outside = false;  // Otherwise the edge repeats.
};

Filter blending_filter(const Blending& blending, double centre, double centre_error, int64_t inputs);

}  // namespace opdiff
