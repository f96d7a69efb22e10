// Ops that draw random numbers. No draw can be predicted, so a backend's are taken as they are, and tested together.
#include <format>
#include <numbers>
#include <random>

#include "reference/onnx/rules.h"
#include "reference/onnx/steps.h"

namespace opdiff::onnx {
namespace {

// Bernstein's inequality for a sum of independent terms that are each within 1 of their mean. An honest sum fails it
// less than once in 1e10 times.
class SumTest {
 public:
  void add(double term, double mean, double variance) {
    excess_ += term - mean;
    variance_ += variance;
  }
  bool fails() const { return std::abs(excess_) > 8 + std::sqrt(64 + 49 * variance_); }

 private:
  double excess_ = 0;
  double variance_ = 0;
};

std::mt19937_64 generator_for(const Args& a) {
  return std::mt19937_64(a.has("seed") ? std::hash<double>()(a.real("seed", 0))
                                       : std::hash<std::string>()(a.call.node.label()));
}

template <typename Distribution>
Value drawn(const Args& a, const Type& type, const Shape& shape, const Distribution& distribution) {
  if (Value claimed = a.claimed(0, type, shape)) return claimed;
  std::mt19937_64 generator = generator_for(a);
  std::vector<double> values(count_of(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = distribution(generator, i);
  return Value::of(type, shape, values);
}

// `share_below` is the distribution function, which makes honest draws uniform in [0, 1].
Results continuous(const Args& a, double low, double high, const std::function<double(std::mt19937_64&, size_t)>& draw,
                   const std::function<double(double)>& share_below) {
  const bool is_like = a.op().ends_with("Like");
  const Type& type = a.type("dtype", is_like ? *a[0].type : types::f32);
  Result result = drawn(a, type, is_like ? a[0].shape : a.integers("shape"), draw);
  const std::vector<double> values = result.value.values();
  const double rounding = 4 * step_roundoff(type) * std::max(std::abs(low), std::abs(high));
  const bool is_spread = high - low > 64 * rounding;  // Otherwise the type is too coarse to show the distribution.
  SumTest centre;
  SumTest width;
  for (const double value : values) {
    if (!(value >= low - rounding && value <= high + rounding))
      result.fault = std::format("it draws {:.6g}, which is impossible", value);
    const double offset = 2 * share_below(value) - 1;
    centre.add(offset, 0, 1.0 / 3);
    width.add(offset * offset, 1.0 / 3, 4.0 / 45);
  }
  if (!result.fault.empty() || !is_spread) return {result};
  if (values.size() >= 8 && std::ranges::count(values, values[0]) == std::ssize(values)) {
    result.fault = std::format("every draw is {:.6g}", values[0]);
  } else if (centre.fails() || width.fails()) {
    result.fault = centre.fails() ? "its draws lie to one side of their mean" : "its draws have the wrong spread";
  }
  return {result};
}

Results plan_uniform(const Args& a) {
  const double low = a.real("low", 0);
  const double high = a.real("high", 1);
  require_fit(low <= high);
  return continuous(
      a, low, high,
      [=](std::mt19937_64& generator, size_t) { return std::uniform_real_distribution(low, high)(generator); },
      [=](double x) { return (x - low) / (high - low); });
}

Results plan_normal(const Args& a) {
  constexpr double reach = 10;  // In deviations. One draw in 1e23 goes further.
  const double mean = a.real("mean", 0);
  const double scale = std::abs(a.real("scale", 1));
  return continuous(
      a, mean - reach * scale, mean + reach * scale,
      [=](std::mt19937_64& generator, size_t) { return mean + scale * std::normal_distribution()(generator); },
      [=](double x) { return std::erfc((mean - x) / scale / std::numbers::sqrt2) / 2; });
}

// Empty if each of `flags` can have come up with its chance.
std::string fault_of_flags(std::span<const double> flags, const std::function<double(size_t)>& chance_of) {
  SumTest total;
  SumTest agreement;  // Flags that are the wrong way round can still have the right total.
  for (size_t i = 0; i < flags.size(); ++i) {
    const double chance = chance_of(i);
    if (!(flags[i] == 0 && chance < 1) && !(flags[i] == 1 && chance > 0))
      return std::format("it draws {:.6g} at a chance of {:.6g}", flags[i], chance);
    const double lean = 2 * chance - 1;
    total.add(flags[i], chance, chance * (1 - chance));
    agreement.add(lean * flags[i], lean * chance, lean * lean * chance * (1 - chance));
  }
  return total.fails() || agreement.fails() ? "its draws do not follow their chances" : "";
}

Results plan_bernoulli(const Args& a) {
  const std::vector<double> chances = a[0].values();
  Result result = drawn(a, a.type("dtype", *a[0].type), a[0].shape, [&](std::mt19937_64& generator, size_t i) {
    return std::uniform_real_distribution()(generator) < chances[i];
  });
  result.fault = fault_of_flags(result.value.values(), [&](size_t i) { return chances[i]; });
  return {result};
}

Results plan_multinomial(const Args& a) {
  require_fit(a[0].rank() == 2 && a[0].shape[1] > 0);
  const int64_t classes = a[0].shape[1];
  const int64_t samples = a.integer("sample_size", 1);
  const std::vector<double> chances = evaluate(plan_as("Softmax", {a[0]}, Arithmetic::float32)).value.values();
  const auto row_of = [&](size_t i) { return std::span(chances).subspan(i / samples * classes, classes); };
  Result result =
      drawn(a, a.type("dtype", types::i32), {a[0].shape[0], samples}, [&](std::mt19937_64& generator, size_t i) {
        return std::discrete_distribution(row_of(i).begin(), row_of(i).end())(generator);
      });
  SumTest likelihood;
  for (size_t i = 0; const int64_t choice : result.value.integers()) {
    const std::span<const double> row = row_of(i++);
    if (choice < 0 || choice >= classes || row[choice] == 0) {
      result.fault = std::format("it draws the class {}, which is impossible", choice);
      return {result};
    }
    double mean = 0;
    double squares = 0;
    for (const double chance : row) {
      mean += chance * chance;
      squares += chance * chance * chance;
    }
    likelihood.add(row[choice], mean, std::max(squares - mean * mean, 0.0));
  }
  if (likelihood.fails()) result.fault = "its draws do not follow their chances";
  return {result};
}

Results plan_dropout(const Args& a) {
  const Value& x = a[0];
  if (!draws_random_numbers(a.call)) {
    Result mask = filled(a.opset() < 10 ? *x.type : types::boolean, x.shape, 1);
    if (a.opset() < 12) mask.doubt = "before opset 12 its mask is not defined outside training";
    return {x, mask};
  }
  const double kept = 1 - (a.has(1) ? a.scalar(1) : 0.5);
  require_fit(kept > 0 && kept <= 1);
  const std::vector<double> values = x.values();
  const std::vector<double> seen = a.claimed(0, *x.type, x.shape).values();
  std::vector<double> flags = a.claimed(1, types::boolean, x.shape).values();
  std::mt19937_64 generator(a.integer("seed", 0));
  // Without the mask, a zero input does not tell whether it was kept.
  for (size_t i = flags.size(); i < values.size(); ++i)
    flags.push_back(!seen.empty() && values[i] != 0 ? seen[i] != 0 : std::bernoulli_distribution(kept)(generator));
  std::vector<Estimate> scaled;
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = values[i] * flags[i] / kept;
    scaled.push_back({value, (division_error + 2 * step_roundoff(*x.type)) * std::abs(value)});
  }
  Result result = listed(*x.type, x.shape, scaled);
  result.fault = fault_of_flags(flags, [&](size_t) { return kept; });
  return {result, Value::of(types::boolean, x.shape, flags)};
}

}  // namespace

NodeRules random_rules() {
  const std::vector draws{Arithmetic::random_draws};
  return {
      {"RandomUniform RandomUniformLike", draws, plan_uniform},
      {"RandomNormal RandomNormalLike", draws, plan_normal},
      {"Bernoulli", draws, plan_bernoulli},
      {"Multinomial", draws, plan_multinomial},
      {"Dropout", {Arithmetic::float32}, plan_dropout},
  };
}

}  // namespace opdiff::onnx
