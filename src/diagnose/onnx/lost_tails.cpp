#include "diagnose/onnx/lost_tails.h"

#include <cmath>
#include <format>
#include <ranges>
#include <set>

#include "diagnose/onnx/op_kinds.h"
#include "diagnose/onnx/symptoms.h"
#include "diagnose/symptoms.h"
#include "reference/onnx/interpreter.h"

namespace opdiff::onnx {
namespace {

constexpr int furthest_cause = 8;  // In nodes.

std::vector<bool> nodes_before(const Graph& graph, int last) {
  std::vector<bool> is_chosen(graph.nodes.size());
  std::map<std::string, int> distances;
  for (int i = last; i >= 0; --i) {
    int distance = i == last ? 0 : furthest_cause + 1;
    for (const std::string& name : graph.nodes[i].outputs) {
      if (distances.contains(name)) distance = std::min(distance, distances[name]);
    }
    is_chosen[i] = distance <= furthest_cause;
    for (const std::string& name : graph.nodes[i].reads()) {
      int& known = distances.try_emplace(name, distance + 1).first->second;
      known = std::min(known, distance + 1);
    }
  }
  return is_chosen;
}

// The suspect, the calls that its result reaches, and nothing after the pole.
std::vector<Call> path_from(std::span<const Call> calls) {
  std::vector<Call> path{calls.front()};
  std::set<const std::byte*> reached{calls.front().outputs[0].data};
  for (const Call& call : calls.subspan(1)) {
    if (std::ranges::none_of(call.inputs, [&](const Value& input) { return reached.contains(input.data); })) continue;
    for (const Value& output : path.emplace_back(call).outputs) reached.insert(output.data);
  }
  return path;
}

Finding describe_loss(const std::vector<Call>& path, const std::string& backend) {
  const Call& cause = path.front();
  const Value& value = cause.outputs[0];
  const std::vector<double> actual = value.values();
  const std::vector<double> exact = compute(cause)[0].values();
  // The lost elements are those at an end of the function's range.
  NodeJudgement judgement{{Judgement::Outcome::wrong, Arithmetic::approximation}, 0, value};
  for (const bool only_ends : {true, false}) {
    for (int64_t i = 0; i < value.size() && (only_ends || judgement.misfits.count == 0); ++i) {
      if (actual[i] != exact[i] && (!only_ends || actual[i] == std::round(actual[i])))
        judgement.misfits.add(value.view(), {i, actual[i], exact[i], value.type->roundoff * std::abs(exact[i])}, false);
    }
  }
  Finding finding = describe_node_fault(op_of(cause, backend), judgement);
  finding.kind = FaultKind::lost_accuracy;
  finding.symptom = Symptom::other;
  finding.look = std::format(
      "its approximation loses the tail, and {} {} then makes NaN or Inf where a rightly rounded value gives neither",
      path.back().node.op, path.back().node.label());
  attach(finding, piece_of(path), path);
  return finding;
}

}  // namespace

int64_t count_non_finite(const Value& value) {
  if (!value.is_tensor() || value.type->kind != Type::Kind::real) return 0;
  return std::ranges::count_if(value.values(), [](double x) { return !std::isfinite(x); });
}

bool meets_a_pole(const Call& call) {
  return is_one_of(call.node.op,
                   {"Log", "Div", "Reciprocal", "Pow", "Sqrt", "Atanh", "Acosh", "Asin", "Acos", "ReduceLogSum"}) &&
         count_non_finite(call.outputs[0]) > 0 &&
         std::ranges::all_of(call.inputs, [](const Value& input) { return count_non_finite(input) == 0; });
}

std::optional<Finding> find_lost_tail(const Piece& whole, const Call& at_pole, Backend& backend) try {
  const NodeRunner alone = backend.one_by_one();
  std::vector<Call> calls =
      calls_of(part_of(whole, nodes_before(whole.graph(), at_pole.top_node), alone, Declared::of), alone);
  const auto pole = std::ranges::find_if(
      calls, [&](const Call& call) { return call.node.label() == at_pole.node.label() && meets_a_pole(call); });
  if (pole == calls.end()) return std::nullopt;
  NodeJudge judge;
  for (auto suspect = pole; suspect != calls.begin();) {
    --suspect;
    if (is_product(suspect->node) ||
        judge.judge(*suspect, backend.info().device.name).arithmetic != Arithmetic::approximation)
      continue;
    const std::vector<Call> path = path_from({suspect, pole + 1});
    if (path.back().outputs[0].data != pole->outputs[0].data) continue;
    bool is_first = true;
    const std::vector<Call> mended = calls_of(
        piece_of(path), [&](const Call& call) { return std::exchange(is_first, false) ? compute(call) : alone(call); });
    if (count_non_finite(mended.back().outputs[0]) < count_non_finite(pole->outputs[0]))
      return describe_loss(path, backend.info().device.name);
  }
  return std::nullopt;
} catch (const NoReference&) {
  return std::nullopt;
}

}  // namespace opdiff::onnx
