#include "reference/onnx/interpreter.h"

#include <atomic>
#include <random>

#include "base/parallel.h"
#include "reference/onnx/quantised.h"
#include "reference/onnx/rules.h"
#include "tensor/bytes.h"

namespace opdiff::onnx {
namespace {

// Changes a result's values before they are stored.
using Move = std::function<void(const Result&, const Expected&, std::span<double> values)>;

Value stored(const Result& result, const Move& move) {
  struct Store final : Sink {
    Store(const Result& source, const Move& mover)
        : result(source), move(mover), value(Value::uninitialised(*source.value.type, source.value.shape)) {}

    void put(const Expected& expected) override {
      require_fit(expected.first >= 0 && expected.first + std::ssize(expected.value) <= value.size());
      std::vector<double> moved;
      if (move) {
        moved.assign_range(expected.value);
        move(result, expected, moved);
      }
      encode_packed(*value.type, move ? moved : expected.value,
                    value.mutable_data() + expected.first * value.type->block_bytes);
      count += std::ssize(expected.value);
    }

    const Result& result;
    const Move& move;
    Value value;
    std::atomic<int64_t> count = 0;
  } store(result, move);
  if (store.value.size() > 0) parallel_for(result.work.parts, [&](int64_t part, int) { result.work.run(part, store); });
  require_fit(store.count == store.value.size());
  return store.value;
}

std::vector<Value> run(const Call& given, Arithmetic arithmetic, const Move& move) {
  const Call call{given.node, given.inputs};  // Without outputs, which rules would take as a backend's choices.
  const Args args{call, arithmetic, move != nullptr};
  std::vector<Value> outputs;
  try {
    for (const Result& result : plan(args)) {
      if (!args.wants(outputs.size())) {
        outputs.emplace_back();
      } else if (!result.value && !result.doubt.empty()) {
        throw NoReference(result.doubt);
      } else {
        outputs.push_back(result.work ? stored(result, move) : result.value.owning());
      }
    }
  } catch (const std::bad_alloc&) {
    throw NoReference("its result does not fit in memory");
  }
  return outputs;
}

void push(const Result& result, const Expected& expected, std::span<double> values, uint64_t seed, uint64_t salt) {
  const Type& type = *result.value.type;
  const std::vector<double> rounded = Value::of(type, {std::ssize(values)}, values).values();
  std::minstd_rand random(
      (seed * 0x9e3779b97f4a7c15 + salt * 0xbf58476d1ce4e5b9 + expected.first * 0x94d049bb133111eb) >> 33);
  for (size_t i = 0; i < values.size(); ++i) {
    const double slack = expected.slack.empty() ? 0 : expected.slack[i];
    // Sizes and indices are often worked out in floats, which is safe as long as every step is exact.
    const bool is_exact =
        rounded[i] == values[i] && (slack == 0 || (result.is_pointwise && values[i] == std::round(values[i])));
    if (is_exact || !std::isfinite(values[i]) || !(slack < any_value)) continue;
    const uint32_t draw = random() >> 8;
    const double sign = seed == 0 || (seed > 1 && draw % 2 == 0) ? 1 : -1;
    if (type.kind == Type::Kind::integer) {
      values[i] = saturated(values[i] + sign * std::floor(slack), type);
      continue;
    }
    // Sizes vary, so that two equal errors do not cancel. A whole step of the type survives being stored.
    const double share = seed > 1 ? 0.5 + (draw / 2 % 1024) / 2048.0 : 1;
    const double distance = share * slack + 2 * type.roundoff * std::abs(values[i]);
    // A root or a logarithm may follow a function that is never negative, so its values stay on their side of 0.
    const bool would_cross = result.is_pointwise && values[i] >= 0 && values[i] + sign * distance < 0;
    const double moved = values[i] + (would_cross ? distance : sign * distance);
    if (std::abs(moved) <= type.largest) values[i] = moved;
  }
}

}  // namespace

std::vector<Value> compute(const Call& call) { return run(call, find_rule(call.node).allowed.front(), nullptr); }

NodeRunner perturbed(uint64_t seed, bool allows_approximations) {
  return [=, calls = uint64_t{0}](const Call& call) mutable {
    const std::vector<Arithmetic>& allowed = find_rule(call.node).allowed;
    const bool approximates = allows_approximations && std::ranges::contains(allowed, Arithmetic::approximation);
    ++calls;
    return run(call, approximates ? Arithmetic::approximation : allowed.front(),
               [&](const Result& result, const Expected& expected, std::span<double> values) {
                 push(result, expected, values, seed, calls);
               });
  };
}

}  // namespace opdiff::onnx
