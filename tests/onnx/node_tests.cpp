// Runs a folder of ONNX's node tests on `builtin`, and prints a line for each: its name, how builtin did, how the judge
// sees the expected outputs, and whether it sees them as wrong once they are spoilt. Tabs separate these.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <format>
#include <iostream>
#include <set>
#include <utility>

#include "base/error.h"
#include "formats/onnx/files.h"
#include "judge/onnx/node_judge.h"
#include "reference/onnx/interpreter.h"

namespace opdiff::onnx {
namespace {

namespace fs = std::filesystem;

// With the tolerances of ONNX's own runner, and `noise` as a share of the largest element.
std::string difference(const Value& actual, const Value& expected, double noise) {
  if (describe(actual) != describe(expected) && !(actual.is_sequence && actual.items.empty() && expected.items.empty()))
    return describe(actual) + " for " + describe(expected);
  for (size_t i = 0; i < actual.items.size(); ++i) {
    if (std::string found = difference(actual.items[i], expected.items[i], noise); !found.empty()) return found;
  }
  if (!actual.is_tensor() || is_same(actual, expected)) return "";
  const double relative = actual.type == &types::bf16 ? 0x1p-6 : 1e-3;
  const std::vector<double> wanted = expected.values();
  double absolute = 1e-7;
  for (const double want : wanted) absolute = std::max(absolute, std::isfinite(want) ? noise * std::abs(want) : 0);
  for (size_t i = 0; const double got : actual.values()) {
    const double want = wanted[i++];
    const bool is_near = actual.type->kind == Type::Kind::real && std::isfinite(want) &&
                         std::abs(got - want) <= absolute + relative * std::abs(want);
    if (!is_near && got != want && !(std::isnan(got) && std::isnan(want)))
      return std::format("[{}] is {} for {}", i - 1, got, want);
  }
  return actual.type->kind == Type::Kind::integer ? "other low bits" : "";
}

// With its largest finite element off by 1%, or more in a coarse type, or an integer with one bit flipped. Nothing if
// it has no such element.
Value spoilt(const Value& value) {
  if (value.size() == 0) return {};
  if (value.type->kind == Type::Kind::integer) {
    Shape numbers = value.integers();
    numbers[numbers.size() / 2] ^= value.type == &types::boolean ? 1 : 2;
    return Value::of_integers(*value.type, value.shape, numbers);
  }
  std::vector<double> values = value.values();
  double& largest = *std::ranges::max_element(values, {}, [](double x) { return std::isfinite(x) ? std::abs(x) : -1; });
  if (!std::isfinite(largest)) return {};
  largest = largest == 0 ? 1
                         : largest * (value.type->block_bytes == 1   ? 0.25
                                      : value.type->block_bytes == 2 ? 0.75
                                                                     : 0.99);
  return Value::of(*value.type, value.shape, values);
}

std::string words_for(const NodeJudgement& judgement) {
  constexpr std::array words{"right", "wrong", "unrepresentable", "not judged"};
  std::string text = words[std::to_underlying(judgement.outcome)];
  if (const Element& worst = judgement.misfits.worst; judgement.misfits.count > 0)
    text += std::format(": output {} [{}] is {} for {} +- {}", judgement.output, worst.flat, worst.actual,
                        worst.expected, worst.tolerance);
  return judgement.reason.empty() ? text : text + ": " + judgement.reason;
}

std::string run_test(const fs::path& folder) {
  const Model model = read_model(folder / "model.onnx");
  const auto read = [&](const char* kind, size_t i, const Declared& declared) {
    return read_value(folder / "test_data_set_0" / std::format("{}_{}.pb", kind, i), declared);
  };
  NamedValues inputs;
  for (size_t i = 0; const Declared& input : model.graph.inputs) inputs[input.name] = read("input", i++, input);
  NamedValues expected;
  for (size_t i = 0; const Declared& output : model.graph.outputs) expected[output.name] = read("output", i++, output);

  bool is_random = false;
  std::string own_verdict;
  Call last;
  const auto run = [&](const Call& call) {
    is_random |= draws_random_numbers(call);
    try {
      (last = call).outputs = compute(call);
    } catch (const NoReference& error) {
      throw Error(call.node.op + ": " + error.what());
    }
    const NodeJudgement judgement = NodeJudge().judge(last, "builtin");
    if (judgement.outcome == Judgement::Outcome::wrong)
      own_verdict = call.node.op + " is judged " + words_for(judgement);
    return last.outputs;
  };
  const std::vector<Value> outputs = run_graph(model, inputs, run, "model");
  const auto first_difference = [&](double noise) {
    std::string found = own_verdict;
    for (size_t i = 0; i < outputs.size() && found.empty() && !is_random; ++i)
      found = difference(outputs[i], expected[model.graph.outputs[i].name], noise);
    return found;
  };
  // Expected outputs that were computed in float32 can have rounding errors where the true value is 0.
  const std::string found = first_difference(float32_roundoff);
  std::string line = !found.empty()                ? "wrong: " + found
                     : is_random                   ? "random"
                     : first_difference(0).empty() ? "pass"
                                                   : "within one rounding";
  if (model.graph.nodes.size() != 1 || last.node.op != model.graph.nodes[0].op) return line;

  for (size_t i = 0; i < last.outputs.size(); ++i) last.outputs[i] = expected[last.node.outputs[i]];
  const std::string verdict = words_for(NodeJudge().judge(last, "builtin"));
  std::string spoilt_verdict;
  for (Value& output : last.outputs) {
    const Value damaged = is_random ? Value() : spoilt(output);
    if (!damaged) continue;
    const Value whole = std::exchange(output, damaged);
    const std::string words = words_for(NodeJudge().judge(last, "builtin"));
    if (spoilt_verdict.empty() || spoilt_verdict.starts_with("wrong")) spoilt_verdict = words;
    output = whole;
  }
  return line + "\t" + verdict + "\t" + spoilt_verdict;
}

}  // namespace
}  // namespace opdiff::onnx

int main(int count, char** arguments) try {
  if (count != 2) throw opdiff::Error("usage: opdiff_node_tests FOLDER");
  for (const auto& folder :
       std::set<std::filesystem::path>(std::from_range, std::filesystem::directory_iterator(arguments[1]))) {
    std::cout << folder.filename().string() << '\t' << std::flush;
    try {
      std::cout << opdiff::onnx::run_test(folder) << '\n';
    } catch (const opdiff::Error& error) {
      const std::string_view message = error.what();
      std::cout << "refused: " << message.substr(message.starts_with(folder.string()) ? folder.string().size() + 1 : 0)
                << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
