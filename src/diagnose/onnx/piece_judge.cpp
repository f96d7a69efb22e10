#include "diagnose/onnx/piece_judge.h"

#include <cmath>
#include <format>
#include <ranges>

#include "diagnose/onnx/groups.h"
#include "diagnose/onnx/op_kinds.h"
#include "diagnose/onnx/streams.h"
#include "judge/metrics.h"
#include "reference/onnx/interpreter.h"

namespace opdiff::onnx {
namespace {

using enum Judgement::Outcome;

// The difference of two runs holds the errors of both, and a few runs do not reach the worst case.
constexpr double margin = 3;

bool is_integer(const Value& value) { return value.type->kind == Type::Kind::integer; }

std::vector<Value> tensors_of(const std::vector<Value>& outputs, std::vector<int>* output_of = nullptr) {
  std::vector<Value> tensors;
  for (const auto& [index, output] : std::views::enumerate(outputs)) {
    if (output.is_tensor()) tensors.push_back(output);
    tensors.append_range(output.items);
    if (output_of != nullptr) output_of->resize(tensors.size(), static_cast<int>(index));
  }
  return tensors;
}

bool have_one_shape(const Value& a, const Value& b) { return a.type == b.type && a.shape == b.shape; }

// The lower quartile of the magnitudes that are not 0. Neither a mask's huge values nor outliers move it.
double small_magnitude(const Value& value) {
  constexpr int64_t most_samples = 1021;
  std::vector<double> magnitudes;
  const Tensor tensor = value.view();
  for (int64_t i = 0, count = std::min(value.size(), most_samples); i < count; ++i) {
    const double x = std::abs(tensor.at(position(tensor.shape, i * value.size() / count)));
    if (x > 0 && std::isfinite(x)) magnitudes.push_back(x);
  }
  if (magnitudes.empty()) return 0;
  const auto quartile = magnitudes.begin() + (std::ssize(magnitudes) - 1) / 4;
  std::ranges::nth_element(magnitudes, quartile);
  return *quartile;
}

double root_mean_square(std::span<const double> values) {
  double squares = 0;
  for (const double value : values) squares += std::abs(value) < types::f32.largest ? value * value : 0;
  return std::sqrt(squares / std::ssize(values));
}

bool is_quantised(const Graph& graph, int output) {
  std::string name = graph.outputs[output].name;
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (!std::ranges::contains(node.outputs, name)) continue;
    if (!node.name.starts_with(reader_name)) return node.op == "QuantizeLinear";
    name = node.inputs[0];
  }
  return false;
}

bool is_narrow(const Value& value) {
  return value.is_tensor() && (value.type == &types::f16 || value.type == &types::bf16);
}

// An optimiser may keep 16-bit intermediates in float32, where they neither round, overflow nor underflow.
std::vector<Value> run_widened(const Piece& piece, const std::vector<Value>& like) {
  std::vector<Value> results = tensors_of(run_piece(piece, [](Call call) {
    for (Value& input : call.inputs) {
      if (is_narrow(input)) input = Value::of(types::f32, input.shape, input.values());
    }
    return compute(call);
  }));
  for (const auto& [result, alone] : std::views::zip(results, like)) {
    if (is_narrow(alone)) result = Value::of(*alone.type, result.shape, result.values());
  }
  return results;
}

Judgement judge_elements(const Value& value, const std::vector<double>& expected, const std::vector<double>& slack) {
  constexpr int64_t stretch = 4096;
  const auto put = [&](int64_t part, Sink& sink) {
    const auto of = [&](std::span<const double> all) {
      return all.subspan(part * stretch, std::min(stretch, std::ssize(all) - part * stretch));
    };
    sink.put({part * stretch, of(expected), of(slack)});
  };
  const Rule rule{.allowed = {is_integer(value) ? Arithmetic::exact : Arithmetic::float32},
                  .plan = [&](const Op&, Arithmetic) { return Work{(value.size() + stretch - 1) / stretch, put}; }};
  return Judge(Depth::exhaustive).judge({.output = value.view()}, rule);
}

}  // namespace

PieceJudge::PieceJudge(Piece piece, const std::vector<Value>& alone) : piece_(std::move(piece)) {
  alone_ = tensors_of(alone, &output_of_);
  for_each_graph(piece_.graph(), [&](const Graph& graph) {
    has_product_ |= std::ranges::any_of(graph.nodes, is_product);
    for (const auto& [name, value] : graph.initialisers) has_narrow_weights_ |= value.type->bits() < 8;
  });
}

// Most differences are a few roundings, and measuring costs several runs of the reference. A long sum errs by a share
// of its terms, which may be far larger than its result.
bool PieceJudge::is_plainly_near(const Value& value, const Value& alone) const {
  if (is_same(value, alone)) return true;
  if (is_integer(value)) return false;
  const double share =
      value.type->bits() <= 16 ? 2 * value.type->roundoff : value.type->roundoff * (has_product_ ? 1024 : 32);
  const double floor = small_magnitude(alone);
  std::vector<double> actual;
  std::vector<double> expected;
  for (int64_t first = 0; first < value.size(); first += std::ssize(actual)) {
    actual.resize(std::min<int64_t>(4096, value.size() - first));
    expected.resize(actual.size());
    value.view().read_flat(first, actual);
    alone.view().read_flat(first, expected);
    for (size_t i = 0; i < actual.size(); ++i) {
      const double limit = std::min(share * (std::abs(expected[i]) + floor), any_value);
      if (actual[i] != expected[i] && !(std::abs(actual[i] - expected[i]) <= limit)) return false;
    }
  }
  return true;
}

bool PieceJudge::measure_once_more() {
  // Two keys swap only if they move toward each other, as one random move in four has them do.
  const int most_runs = std::ranges::any_of(alone_, is_integer) && !has_product_ ? 32 : 8;
  if (runs_ == most_runs + (has_narrow_reals_ ? 1 : 0)) return false;
  // Moving all one way goes furthest, so that comes last, and a result is right within the least tolerance.
  const std::vector<Value> moved = [&] {
    try {
      if (++runs_ > most_runs) return run_widened(piece_, alone_);
      const NodeRunner run = perturbed(most_runs - runs_);
      return tensors_of(run_piece(piece_, [&](const Call& call) {
        has_narrow_reals_ |= std::ranges::any_of(call.inputs, is_narrow);
        return run(call);
      }));
    } catch (const std::runtime_error& error) {
      unstable_ = error.what();
      return std::vector<Value>();
    }
  }();
  if (!std::ranges::equal(moved, alone_, have_one_shape)) {
    if (unstable_.empty()) unstable_ = "rounding alone can change its shapes";
    return true;
  }
  ++stable_runs_;
  effects_.resize(alone_.size());
  for (const auto& [effects, value, alone] : std::views::zip(effects_, moved, alone_)) {
    effects.resize(alone.size());
    for (const auto& [effect, x, y] : std::views::zip(effects, value.values(), alone.values())) {
      if (x != y) effect = std::max(effect, std::isfinite(x - y) ? std::abs(x - y) : any_value);
    }
  }
  return true;
}

std::vector<double> PieceJudge::tolerances(size_t tensor) const {
  const Value& alone = alone_[tensor];
  std::vector<double> slack = effects_[tensor];
  if (is_integer(alone) && !has_product_) {
    // An index that can change can become any other.
    if (alone.type->bits() > 16) std::ranges::replace_if(slack, [](double effect) { return effect > 0; }, any_value);
    return slack;
  }
  if (is_integer(alone) && alone.type->bits() <= 16) return slack;
  // Errors can cancel in any one element by chance. After a quantisation inside, they can in any one row.
  const auto quantises = [](const Node& node) { return node.op.contains("Quantize"); };
  const int64_t width =
      alone.rank() == 0 || std::ranges::any_of(piece_.graph().nodes, quantises) ? alone.size() : alone.shape.back();
  const std::vector<double> values = has_narrow_weights_ ? alone.values() : std::vector<double>();
  for (int64_t first = 0; first < alone.size(); first += width) {
    const std::span<double> row = std::span(slack).subspan(first, width);
    double floor = root_mean_square(row);
    // MatMulNBits, which stands in for such weights, rounds activations to 8 bits. That adds 0.7% of a result's RMS.
    if (has_product_ && has_narrow_weights_)
      floor += 2 * 0.007 * root_mean_square(std::span(values).subspan(first, width));
    for (double& effect : row) effect = std::min(margin * std::max(effect, floor), any_value);
  }
  return slack;
}

NodeJudgement PieceJudge::compare(size_t tensor, const Value& value) const {
  const Value& alone = alone_[tensor];
  std::vector<double> expected = alone.values();
  std::vector<double> slack = tolerances(tensor);
  const std::vector<double> actual = value.values();
  const auto bytes_of = [&](const Value& of, size_t i) {
    return of.bytes().subspan(i * of.type->block_bytes, of.type->block_bytes);
  };
  int64_t one_step_off = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const bool is_equal = std::ranges::equal(bytes_of(value, i), bytes_of(alone, i));
    // Steps in float32 do not overflow where those in 16 bits do.
    const bool is_open = std::isnan(expected[i]) || (std::isinf(expected[i]) && alone.type->bits() <= 16);
    if (is_open || (is_equal && !std::isfinite(expected[i])) || slack[i] == any_value) {
      expected[i] = 0;
      slack[i] = any_value;
    } else if (is_integer(alone) && !is_equal && actual[i] == expected[i]) {
      expected[i] = std::nextafter(expected[i], 0);  // They differ beyond a double's 53 bits.
    }
    one_step_off += std::abs(actual[i] - expected[i]) == 1 && slack[i] < 1 ? 1 : 0;
  }
  // Integer kernels round their bias and their scale too, which tips the few codes that lie near a tie.
  if (is_integer(alone) && one_step_off <= 1 + alone.size() / 20 && is_quantised(piece_.graph(), output_of_[tensor])) {
    for (double& limit : slack) limit = std::max(limit, 1.0);
  }
  return {judge_elements(value, expected, slack), output_of_[tensor], value};
}

std::optional<PieceFault> PieceJudge::judge(const ort::Outcome& together) {
  if (together.failure == ort::Failure::transfer) throw NoReference(together.message);
  if (together.failure != ort::Failure::none)
    return PieceFault{together.failure == ort::Failure::hang ? FaultKind::hang : FaultKind::crash,
                      stop_of(together).what()};

  const std::vector<Value> tensors = tensors_of(together.outputs);
  if (const auto [value, alone] = std::ranges::mismatch(tensors, alone_, have_one_shape);
      value != tensors.end() || alone != alone_.end()) {
    while (measure_once_more()) {
    }
    if (!unstable_.empty()) throw NoReference(unstable_);
    PieceFault fault{FaultKind::wrong_shape};
    fault.values.is_wrong_shape = true;
    fault.values.output = alone == alone_.end() ? 0 : output_of_[alone - alone_.begin()];
    fault.values.reason = tensors.size() != alone_.size()
                              ? "a sequence has the wrong length"
                              : std::format("it is {}, and should be {}", describe(*value), describe(*alone));
    return fault;
  }

  for (size_t tensor = 0; tensor < tensors.size(); ++tensor) {
    if (is_plainly_near(tensors[tensor], alone_[tensor])) continue;
    NodeJudgement judgement{{not_judged}};
    do {
      if (stable_runs_ > 0) judgement = compare(tensor, tensors[tensor]);
    } while (judgement.outcome != right && measure_once_more());
    if (judgement.outcome == not_judged || (judgement.outcome != right && !unstable_.empty()))
      throw NoReference(unstable_.empty() ? judgement.reason : unstable_);
    if (judgement.outcome != right) return PieceFault{FaultKind::fusion, "", std::move(judgement)};
    constexpr double largest_credible_nmse = 0.1;
    if (!is_integer(alone_[tensor]) && has_product_ &&
        distance(tensors[tensor].view(), alone_[tensor].view()).nmse > largest_credible_nmse)
      throw NoReference("rounding alone can change its result entirely");
  }
  return std::nullopt;
}

}  // namespace opdiff::onnx
