// RNN, GRU and LSTM. Each time step is made of other ops, so its errors can be carried to the end by `by_spread`.
#include <strings.h>

#include "reference/onnx/rules.h"
#include "reference/onnx/spread.h"
#include "reference/onnx/steps.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

struct Activation {
  std::string op;
  Attributes attributes;
};

// `count` for each direction. Those that take alpha or beta take them in turn from lists.
std::vector<Activation> activations_of(const Args& a, const std::vector<std::string>& defaults, int64_t directions) {
  constexpr std::array<std::pair<const char*, int>, 9> known{{{"Relu", 0},
                                                              {"Tanh", 0},
                                                              {"Sigmoid", 0},
                                                              {"Softsign", 0},
                                                              {"Softplus", 0},
                                                              {"LeakyRelu", 1},
                                                              {"ThresholdedRelu", 1},
                                                              {"Elu", 1},
                                                              {"HardSigmoid", 2}}};
  const auto* given = a.call.node.find<std::vector<std::string>>("activations");
  std::array<size_t, 2> taken{};
  std::vector<Activation> activations;
  for (size_t i = 0; i < defaults.size() * directions; ++i) {
    const std::string& name = given != nullptr ? given->at(i) : defaults[i % defaults.size()];
    const auto found =
        std::ranges::find_if(known, [&](const auto& each) { return strcasecmp(each.first, name.c_str()) == 0; });
    if (found == known.end()) throw unknown_mode(name);
    Activation& activation = activations.emplace_back(found->first);
    for (int k = 0; k < found->second; ++k) {
      const std::string parameter = k == 0 ? "alpha" : "beta";
      const auto* list = a.call.node.find<std::vector<double>>("activation_" + parameter);
      if (list != nullptr && taken[k] < list->size()) activation.attributes[parameter] = (*list)[taken[k]++];
    }
  }
  return activations;
}

struct State {
  Value hidden, cell;  // [batch, size]
};

// One direction of a layer.
class Cell {
 public:
  Cell(const Args& a, const NodeRunner& run, int64_t direction, std::span<const Activation> activations)
      : a_(a),
        run_(run),
        activations_(activations),
        weights_(item_along(a[1], 0, direction)),
        recurrence_(item_along(a[2], 0, direction)),
        size_(recurrence_.shape.at(1)) {
    const int64_t width = recurrence_.shape[0];
    const Value biases = a.has(3) ? item_along(a[3], 0, direction) : filled(*a[0].type, {2 * width}, 0);
    input_bias_ = sliced(biases, 0, 0, width);
    state_bias_ = sliced(biases, 0, width, width);
    if (a.has(7)) peepholes_ = item_along(a[7], 0, direction);
  }

  // x is [time, batch, inputs].
  Value projected(const Value& x) {
    const Value rows = x.reshaped({x.shape[0] * x.shape[1], x.shape[2]});
    return linear(rows, weights_, input_bias_).reshaped({x.shape[0], x.shape[1], weights_.shape[0]});
  }

  State next(const Value& input, const State& state) {
    const Value carried = linear(state.hidden, recurrence_, state_bias_);
    const Value sums = op("Add", {input, carried});
    if (a_.op() == "RNN") return {activated(0, sums)};
    return a_.op() == "GRU" ? State{gated(input, carried, sums, state.hidden)} : remembered(sums, state.cell);
  }

 private:
  Value op(std::string name, std::vector<Value> inputs, Attributes attributes = {}) {
    return run_({{.op = std::move(name), .opset = newest_opset, .outputs = {"y"}, .attributes = std::move(attributes)},
                 std::move(inputs)})[0];
  }
  Value linear(const Value& x, const Value& weights, const Value& bias) {
    return op("Gemm", {x, weights, bias}, {{"transB", int64_t{1}}});
  }
  Value gate(const Value& all, int64_t index, int axis = 1) const { return sliced(all, axis, index * size_, size_); }
  Value activated(size_t index, Value x, bool clips = true) {
    const double clip = a_.real("clip", 0);
    if (clips && a_.has("clip")) x = op("Clip", {x, scalar_of(-clip, *x.type), scalar_of(clip, *x.type)});
    return op(activations_[index].op, {x}, activations_[index].attributes);
  }
  Value complement(const Value& x) { return op("Sub", {scalar_of(1, *x.type), x}); }
  Value mixed(const Value& a, const Value& x, const Value& b, const Value& y) {
    return op("Add", {op("Mul", {a, x}), op("Mul", {b, y})});
  }

  Value gated(const Value& input, const Value& carried, const Value& sums, const Value& hidden) {
    const Value update = activated(0, gate(sums, 0));
    const Value reset = activated(0, gate(sums, 1));
    const Value recalled = a_.flag("linear_before_reset")
                               ? op("Mul", {reset, gate(carried, 2)})
                               : linear(op("Mul", {reset, hidden}), gate(recurrence_, 2, 0), gate(state_bias_, 2, 0));
    return mixed(complement(update), activated(1, op("Add", {gate(input, 2), recalled})), update, hidden);
  }

  // The gates come as input, output, forget and cell.
  State remembered(const Value& sums, const Value& cell) {
    const auto opening = [&](int64_t index, const Value& seen) {
      const Value sum = gate(sums, index);
      return activated(0, peepholes_ ? op("Add", {sum, op("Mul", {gate(peepholes_, index, 0), seen})}) : sum);
    };
    const Value input = opening(0, cell);
    const Value fresh =
        mixed(a_.flag("input_forget") ? complement(input) : opening(2, cell), cell, input, activated(1, gate(sums, 3)));
    return {op("Mul", {opening(1, fresh), activated(2, fresh, false)}), fresh};
  }

  const Args& a_;
  const NodeRunner& run_;
  std::span<const Activation> activations_;
  Value weights_, recurrence_;
  int64_t size_;
  Value input_bias_, state_bias_, peepholes_;
};

// Outputs of [time, batch, size], and the last state.
std::pair<Value, State> unroll(Cell& cell, const Value& x, State state, const Shape& lengths, bool is_reversed) {
  const Value inputs = cell.projected(x);
  const Value zeros = filled(*x.type, state.hidden.shape, 0);
  std::vector<Value> outputs(x.shape[0]);
  for (int64_t step = 0; step < x.shape[0]; ++step) {
    const int64_t time = is_reversed ? x.shape[0] - 1 - step : step;
    Shape flags;
    for (const int64_t length : lengths) flags.push_back(time < length);
    const Value is_running = Value::of_integers(types::boolean, {x.shape[1], 1}, flags);
    const auto running = [&](const Value& then, const Value& otherwise) {
      return then ? plan_as("Where", {is_running, then, otherwise}, Arithmetic::exact).value : Value();
    };
    const State next = cell.next(item_along(inputs, 0, time), state);
    outputs[time] = running(next.hidden, zeros);
    state = {running(next.hidden, state.hidden), running(next.cell, state.cell)};
  }
  return {stacked(outputs, 0), state};
}

std::vector<Value> run_layer(const Args& a, const NodeRunner& run) {
  const bool is_batch_first = a.flag("layout");
  const auto time_first = [&](const Value& x) { return is_batch_first ? transposed(x, {1, 0, 2}) : x; };
  const Value x = time_first(a[0]);
  const std::string way = a.text("direction", "forward");
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  require_fit(x.rank() == 3 && a[1].rank() == 3 && a[2].rank() == 3);
  using Names = std::vector<std::string>;
  const Names defaults = a.op() == "RNN"   ? Names{"Tanh"}
                         : a.op() == "GRU" ? Names{"Sigmoid", "Tanh"}
                                           : Names{"Sigmoid", "Tanh", "Tanh"};
  const std::vector<Activation> activations = activations_of(a, defaults, directions);
  const Shape lengths = a.has(4) ? a[4].integers() : Shape(x.shape[1], x.shape[0]);

  std::array<std::vector<Value>, 3> parts;
  for (int64_t direction = 0; direction < directions; ++direction) {
    const auto initial = [&](int input) {
      return a.has(input) ? item_along(time_first(a[input]), 0, direction)
                          : filled(*x.type, {x.shape[1], a[2].shape[2]}, 0);
    };
    Cell cell(a, run, direction, std::span(activations).subspan(direction * defaults.size()));
    const auto [outputs, last] = unroll(cell, x, {initial(5), initial(6)}, lengths, way == "reverse" || direction == 1);
    parts[0].push_back(outputs);
    parts[1].push_back(last.hidden);
    if (last.cell) parts[2].push_back(last.cell);
  }
  const Value outputs = stacked(parts[0], 1);
  std::vector results{is_batch_first ? transposed(outputs, {2, 0, 1, 3}) : outputs, time_first(stacked(parts[1], 0))};
  if (!parts[2].empty()) results.push_back(time_first(stacked(parts[2], 0)));
  return results;
}

Results plan_layer(const Args& a) {
  Results results = by_spread(a, [&](const NodeRunner& run) { return run_layer(a, run); });
  for (Result& result : results) {
    if (std::ranges::contains(a.optional(4).integers(), 0))
      result.doubt = "backends differ on the state of an empty sequence";
  }
  return results;
}

}  // namespace

NodeRules recurrent_rules() { return {{"RNN GRU LSTM", {Arithmetic::float32, Arithmetic::approximation}, plan_layer}}; }

}  // namespace opdiff::onnx
