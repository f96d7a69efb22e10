#include "reference/recurrent.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "reference/budget.h"
#include "reference/recurrent_state.h"
#include "reference/shapes.h"

namespace opdiff {
namespace {

struct Layout {
  int64_t keys, values, heads, tokens, sequences;
  bool keys_fastest;
  int64_t snapshots = 1;

  int64_t matrix() const { return keys * values; }
  int64_t outputs() const { return values * heads * tokens * sequences; }
  int64_t states() const { return matrix() * heads * sequences; }
};

std::vector<double> transposed(std::span<const double> matrix, int64_t width) {
  const int64_t height = std::ssize(matrix) / width;
  std::vector<double> result(matrix.size());
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) result[column * height + row] = matrix[row * width + column];
  }
  return result;
}

// One head of one sequence, and its share of the result.
struct Head {
  const Layout& layout;
  int64_t index, sequence;
  Sink& sink;
  RecurrentStep step = RecurrentStep(layout.keys, layout.values);
  Bounded output = Bounded(layout.values);

  template <typename State>
  State start(const Tensor& states, int64_t slot) const {
    std::vector<double> matrix(layout.matrix());
    states.read_flat((slot * layout.heads + index) * layout.matrix(), matrix);
    return State(layout.keys_fastest ? transposed(matrix, layout.keys) : matrix, layout.keys);
  }

  // Puts `output`, and the state if the result holds it after this token.
  template <typename State>
  void finish(int64_t token, const State& state) const {
    const int64_t row = (sequence * layout.tokens + token) * layout.heads + index;
    sink.put({row * layout.values, output.value, output.slack});
    const int64_t snapshot = token - layout.tokens + layout.snapshots;
    if (snapshot >= 0) put_state(snapshot, state.snapshot());
  }

  void put_state(int64_t snapshot, const Bounded& state) const {
    const int64_t first =
        layout.outputs() + snapshot * layout.states() + (sequence * layout.heads + index) * layout.matrix();
    if (!layout.keys_fastest) return sink.put({first, state.value, state.slack});
    sink.put({first, transposed(state.value, layout.values), transposed(state.slack, layout.values)});
  }
};

Work by_heads(const Layout& layout, int64_t result_size, std::function<void(Head&)> run) {
  require_fit(layout.matrix() > 0 && layout.tokens > 0 &&
              result_size == layout.outputs() + layout.snapshots * layout.states());
  return {layout.heads * layout.sequences, [=, run = std::move(run)](int64_t part, Sink& sink) {
            Head head{layout, part % layout.heads, part / layout.heads, sink};
            run(head);
          }};
}

struct Estimate {
  double value, error;
};

// Slow decays lie just below 1, where an ulp is one roundoff and not two. That halves an error that every token adds.
Estimate exponential(Estimate x) {
  constexpr auto exponent_bits = std::bit_cast<uint64_t>(std::numeric_limits<double>::infinity());
  const double value = std::exp(x.value);
  if (value == 0) return {0, 0};
  const auto binade = std::bit_cast<double>(std::bit_cast<uint64_t>(value) & exponent_bits);
  return {value,
          binade * float32_exp_error(x.value) + value * x.error * (1 + x.error) + std::numeric_limits<float>::min()};
}

// Backends compute log(1 + exp(x)). The sum drops the low bits of a small exp(x), and Vulkan's log may be off by 2^-21
// near 1, or by 3 ulp elsewhere.
Estimate softplus(double x) {
  const double small = std::exp(-std::abs(x));
  const double value = std::max(x, 0.0) + std::log1p(small);
  const double slope = (x > 0 ? 1 : small) / (1 + small);
  return {value, slope * float32_exp_error(x) + float32_roundoff + std::max(0x1p-21, 6 * float32_roundoff * value)};
}

// decay = exp(exponents * factor), where one exponent may stand for all.
void set_decay(RecurrentStep& step, std::span<const double> exponents, Estimate factor) {
  Estimate decay{};
  for (size_t i = 0; i < step.decay.size(); ++i) {
    if (i < exponents.size()) decay = exponential({exponents[i] * factor.value, std::abs(exponents[i]) * factor.error});
    step.decay[i] = decay.value;
    step.decay_error[i] = decay.error;
  }
}

void scale_values(RecurrentStep& step, Estimate factor) {
  for (size_t j = 0; j < step.value.size(); ++j) {
    step.value_error[j] = std::abs(step.value[j]) * factor.error;
    step.value[j] *= factor.value;
  }
}

void scale_output(Bounded& output, double scale) {
  constexpr double scale_error = 6 * float32_roundoff;  // The product, and a scale that is a GPU's reciprocal root.
  for (size_t j = 0; j < output.value.size(); ++j) {
    output.value[j] *= scale;
    output.slack[j] = output.slack[j] * std::abs(scale) + scale_error * std::abs(output.value[j]);
  }
}

Layout layout_of(const LinearAttention& in, bool keys_fastest) {
  const auto [width, heads, all_tokens, batches] = in.key.shape;
  const int64_t sequences = in.states.shape[1];
  require_fit(batches == 1 && in.query.shape == in.key.shape && in.value.shape == in.key.shape &&
              in.decay.shape == in.key.shape && sequences > 0 && all_tokens % sequences == 0);
  const Layout layout{width, width, heads, all_tokens / sequences, sequences, keys_fastest};
  require_fit(in.states.size() == layout.states());
  return layout;
}

// Returns where the token's rows start.
Dims read_step(const LinearAttention& in, Head& head, int64_t token) {
  const Dims start{0, head.index, head.sequence * head.layout.tokens + token, 0};
  in.query.read(start, head.step.query);
  in.key.read(start, head.step.key);
  in.value.read(start, head.step.value);
  in.decay.read(start, head.step.decay);
  return start;
}

void add_bonus(const RecurrentStep& step, std::span<const double> bonus, Bounded& output) {
  double gain = 0;
  double magnitude = 0;
  for (size_t i = 0; i < bonus.size(); ++i) {
    const double term = step.query[i] * bonus[i] * step.key[i];
    gain += term;
    magnitude += std::abs(term);
  }
  const double error = magnitude * (float32_sum_error(std::ssize(bonus)) + 3 * float32_roundoff);
  for (size_t j = 0; j < output.value.size(); ++j) {
    output.value[j] += gain * step.value[j];
    output.slack[j] += error * std::abs(step.value[j]);
  }
}

// Puts the delta rule in DeltaState's form, given the decay, key and value.
void set_delta_rule(RecurrentStep& step, double beta) {
  for (size_t i = 0; i < step.key.size(); ++i) {
    step.probe[i] = -step.decay[i] * step.key[i];
    // The decayed state is rounded, and then the difference from the value.
    step.probe_error[i] = std::abs(step.key[i]) * (step.decay_error[i] + 2 * float32_roundoff * step.decay[i]);
    step.direction[i] = beta * step.key[i];
  }
  scale_values(step, {beta, float32_roundoff * std::abs(beta)});
}

}  // namespace

Work selective_scan(const SelectiveScan& in, int64_t result_size) {
  const auto [values, heads, tokens, sequences] = in.x.shape;
  const int64_t keys = in.states.shape[0];
  const int64_t groups = in.write.shape[1];
  require_fit(in.states.shape[1] == values && in.states.shape[2] == heads && groups > 0 && heads % groups == 0 &&
              in.step.shape == Dims{heads, tokens, sequences, 1} && in.slots.shape == Dims{sequences, 1, 1, 1} &&
              (in.rate.shape == Dims{keys, heads, 1, 1} || in.rate.shape == Dims{1, heads, 1, 1}) &&
              in.write.shape == Dims{keys, groups, tokens, sequences} && in.read.shape == in.write.shape);
  const std::vector<double> slots = in.slots.values();
  for (const double slot : slots) {
    if (!(slot >= 0 && slot < static_cast<double>(in.states.shape[3]))) throw NoReference("a state id is out of range");
  }
  return by_heads({keys, values, heads, tokens, sequences, true}, result_size, [=](Head& head) {
    auto state = head.start<DecayingState>(in.states, static_cast<int64_t>(slots[head.sequence]));
    const std::vector<double> rate = in.rate.row(head.index);
    const int64_t group = head.index / (heads / groups);
    for (int64_t token = 0; token < tokens; ++token) {
      in.x.read({0, head.index, token, head.sequence}, head.step.value);
      in.write.read({0, group, token, head.sequence}, head.step.key);
      in.read.read({0, group, token, head.sequence}, head.step.query);
      Estimate time = softplus(in.step.at({head.index, token, head.sequence, 0}));
      time.error += float32_roundoff * time.value;  // Each use of it is a product.
      set_decay(head.step, rate, time);
      scale_values(head.step, time);
      state.advance(head.step);
      state.read(head.step.query, head.output);
      head.finish(token, state);
    }
  });
}

Work gated_linear_attention(const LinearAttention& in, double scale, int64_t result_size) {
  return by_heads(layout_of(in, false), result_size, [=](Head& head) {
    auto state = head.start<DecayingState>(in.states, head.sequence);
    for (int64_t token = 0; token < head.layout.tokens; ++token) {
      read_step(in, head, token);
      state.advance(head.step);
      state.read(head.step.query, head.output);
      scale_output(head.output, scale);
      head.finish(token, state);
    }
  });
}

Work rwkv6(const LinearAttention& in, const Tensor& bonus, int64_t result_size) {
  const Layout layout = layout_of(in, false);
  require_fit(bonus.size() == layout.keys * layout.heads);
  return by_heads(layout, result_size, [=](Head& head) {
    auto state = head.start<DecayingState>(in.states, head.sequence);
    std::vector<double> own_bonus(layout.keys);
    bonus.read_flat(head.index * layout.keys, own_bonus);
    for (int64_t token = 0; token < layout.tokens; ++token) {
      read_step(in, head, token);
      state.read(head.step.query, head.output);
      add_bonus(head.step, own_bonus, head.output);
      state.advance(head.step);
      head.finish(token, state);
    }
  });
}

Work rwkv7(const LinearAttention& in, const Tensor& probe, const Tensor& direction, int64_t result_size) {
  require_fit(probe.shape == in.key.shape && direction.shape == in.key.shape);
  return by_heads(layout_of(in, true), result_size, [=](Head& head) {
    auto state = head.start<DeltaState>(in.states, head.sequence);
    for (int64_t token = 0; token < head.layout.tokens; ++token) {
      const Dims start = read_step(in, head, token);
      probe.read(start, head.step.probe);
      direction.read(start, head.step.direction);
      state.advance(head.step);
      state.read(head.step.query, head.output);
      head.finish(token, state);
    }
  });
}

Work gated_delta_net(const GatedDeltaNet& in, int64_t result_size) {
  const auto [width, heads, tokens, sequences] = in.value.shape;
  Layout layout{width, width, heads, tokens, sequences, true};
  const auto repeats = [&](const Tensor& x) {
    return x.size() > 0 && x.shape[0] == width && x.shape[2] == tokens && sequences % x.shape[3] == 0;
  };
  require_fit(repeats(in.query) && repeats(in.key) && in.beta.shape == Dims{1, heads, tokens, sequences} &&
              (in.gate.shape == in.beta.shape || in.gate.shape == in.value.shape) && layout.states() > 0);
  layout.snapshots = in.states.size() / layout.states();
  require_fit(layout.snapshots > 0);
  return by_heads(layout, result_size, [=](Head& head) {
    auto state = head.start<DeltaState>(in.states, head.sequence * layout.snapshots);
    std::vector<double> gate(in.gate.shape[0]);
    for (int64_t token = 0; token < tokens; ++token) {
      const auto read = [&](const Tensor& x, std::span<double> row) {
        x.read({0, head.index % x.shape[1], token, head.sequence / (sequences / x.shape[3])}, row);
      };
      read(in.query, head.step.query);
      read(in.key, head.step.key);
      read(in.value, head.step.value);
      read(in.gate, gate);
      set_decay(head.step, gate, {1, 0});
      set_delta_rule(head.step, in.beta.at({0, head.index, token, head.sequence}));
      state.advance(head.step);
      state.read(head.step.query, head.output);
      scale_output(head.output, 1 / std::sqrt(static_cast<double>(width)));
      head.finish(token, state);
    }
    for (int64_t snapshot = 0; snapshot < layout.snapshots - tokens; ++snapshot) {
      Bounded unspecified(layout.matrix());
      std::ranges::fill(unspecified.slack, any_value);
      head.put_state(snapshot, unspecified);
    }
  });
}

}  // namespace opdiff
