#include "reference/rope.h"

#include <cmath>

namespace opdiff {
namespace {

struct Turn {
  double cosine, sine;
  double error;  // Per unit of the pair's length.
};

Turn turn_of(const RotaryPair& pair, double position, double magnitude, Arithmetic arithmetic) {
  const double angle = position * pair.frequency;
  // The ratio is rounded, and so is each multiplication by it. A GPU's pow goes through log2, which Vulkan lets err
  // by 8 roundoffs near 1.
  const bool is_fast = arithmetic == Arithmetic::fast_sine;
  const double roundings =
      16 + (is_fast ? 8 : 2) * (static_cast<double>(pair.exponent) + std::abs(std::log(pair.frequency)));
  const double error = float32_roundoff * (roundings * std::abs(angle) + 16) + (is_fast ? 1.5 * fast_sine_error : 0);
  return {magnitude * std::cos(angle), magnitude * std::sin(angle), std::abs(magnitude) * error};
}

}  // namespace

Work rope(const Tensor& x, const Tensor& positions, std::vector<RotaryPair> pairs, double magnitude,
          Arithmetic arithmetic) {
  const int64_t tokens = x.shape[2];
  const int64_t token_size = x.shape[0] * x.shape[1];
  return {tokens * x.shape[3], [=, pairs = std::move(pairs)](int64_t part, Sink& sink) {
            std::vector<double> values(token_size);
            std::vector<double> slack(token_size);
            x.read_flat(part * token_size, values);
            for (const RotaryPair& pair : pairs) {
              const double position = positions.at({pair.axis * tokens + part % tokens, 0, 0, 0});
              const Turn turn = turn_of(pair, position, magnitude, arithmetic);
              for (int64_t head = 0; head < token_size; head += x.shape[0]) {
                const double a = values[head + pair.first];
                const double b = values[head + pair.second];
                values[head + pair.first] = a * turn.cosine - b * turn.sine;
                values[head + pair.second] = a * turn.sine + b * turn.cosine;
                slack[head + pair.first] = slack[head + pair.second] = turn.error * std::sqrt(a * a + b * b);
              }
            }
            sink.put({part * token_size, values, slack});
          }};
}

}  // namespace opdiff
