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

// `turn_at` takes the token, counted across batches, the pair and its index.
template <typename TurnAt>
Work rotate(const Tensor& x, std::vector<RotaryPair> pairs, TurnAt turn_at) {
  const int64_t token_size = x.shape[0] * x.shape[1];
  return {x.shape[2] * x.shape[3], [=, pairs = std::move(pairs)](int64_t token, Sink& sink) {
            std::vector<double> values(token_size);
            std::vector<double> slack(token_size);
            x.read_flat(token * token_size, values);
            for (int64_t index = 0; const RotaryPair& pair : pairs) {
              const Turn turn = turn_at(token, pair, index++);
              for (int64_t head = 0; head < token_size; head += x.shape[0]) {
                const double a = values[head + pair.first];
                const double b = values[head + pair.second];
                values[head + pair.first] = a * turn.cosine - b * turn.sine;
                values[head + pair.second] = a * turn.sine + b * turn.cosine;
                slack[head + pair.first] = slack[head + pair.second] = turn.error * std::sqrt(a * a + b * b);
              }
            }
            sink.put({token * token_size, values, slack});
          }};
}

}  // namespace

Work rope(const Tensor& x, const Tensor& positions, std::vector<RotaryPair> pairs, double magnitude,
          Arithmetic arithmetic) {
  return rotate(x, std::move(pairs), [=, tokens = x.shape[2]](int64_t token, const RotaryPair& pair, int64_t) {
    return turn_of(pair, positions.at({pair.axis * tokens + token % tokens, 0, 0, 0}), magnitude, arithmetic);
  });
}

Work rope_by_table(const Tensor& x, const Tensor& cosines, const Tensor& sines, std::vector<RotaryPair> pairs,
                   double roundoff) {
  return rotate(x, std::move(pairs), [=](int64_t token, const RotaryPair&, int64_t index) {
    const double cosine = cosines.at({index, token, 0, 0});
    const double sine = sines.at({index, token, 0, 0});
    return Turn{cosine, sine, 2 * roundoff * std::hypot(cosine, sine)};
  });
}

}  // namespace opdiff
