#include "diagnose/probes/order_probe.h"

#include <algorithm>
#include <format>
#include <utility>

#include "base/error.h"
#include "diagnose/symptoms.h"

namespace opdiff {
namespace {

bool touches(const Op& writer, const Part& part) {
  const Part result = result_of(writer);
  return share_values(result, part) && std::ranges::contains(covered_elements(result, std::span(&part, 1)), true);
}

// Empty if the order of the two does not matter.
std::string hazard(const Op& first, const Op& second) {
  // Both name the whole cache, and write the rows that their indices choose.
  if (first.op == "SET_ROWS" && second.op == "SET_ROWS" && is_same(result_of(first), result_of(second))) return {};
  if (std::ranges::any_of(inputs_of(second), [&](const Part& input) { return touches(first, input); })) {
    return "which writes what it reads";
  }
  if (std::ranges::any_of(inputs_of(first), [&](const Part& input) { return touches(second, input); })) {
    return "which reads what it overwrites";
  }
  return touches(first, result_of(second)) ? "which writes to the same place" : "";
}

// `order` lists places in `built`.
std::optional<Finding> first_misorder(const Fragment& built, std::span<const int> order) {
  for (size_t early = 0; early < order.size(); ++early) {
    for (const int late : order.subspan(early + 1)) {
      const Op& first = built.ops[late];
      const Op& second = built.ops[order[early]];
      const std::string reason = late < order[early] ? hazard(first, second) : "";
      if (reason.empty()) continue;
      Finding finding = finding_at(std::array{first, second}, FaultKind::fusion);
      finding.symptom = Symptom::misordered;
      finding.look = std::format("its graph optimiser runs {} before {}, {}", second.name, first.name, reason);
      finding.evidence = built;
      return finding;
    }
  }
  return std::nullopt;
}

}  // namespace

Fragment as_built(Fragment recorded) {
  if (std::ranges::none_of(recorded.ops, [](const Op& op) { return op.built_at == 0; })) {
    std::ranges::stable_sort(recorded.ops, {}, &Op::built_at);
    std::vector<View> views;
    for (Op& op : recorded.ops) views.append_range(std::exchange(op.views, {}));
    std::ranges::stable_sort(views, {}, &View::built_at);
    for (const View& view : views) {
      const auto next = std::ranges::upper_bound(recorded.ops, view.built_at, {}, &Op::built_at);
      if (next != recorded.ops.begin()) std::prev(next)->views.push_back(view);
    }
  }
  for (Op& op : recorded.ops) for_each_tensor(op, [](const Tensor&, Home& home) { home.buffer = home.storage; });
  return recorded;
}

std::optional<Finding> find_misorder(const Fragment& recorded) {
  const auto is_unknown = [](const Op& op) { return op.built_at == 0; };
  if (std::ranges::any_of(recorded.ops, is_unknown) || std::ranges::is_sorted(recorded.ops, {}, &Op::built_at))
    return std::nullopt;
  const Fragment built = as_built(recorded);
  std::vector<int> order;
  order.reserve(recorded.ops.size());
  for (const Op& op : recorded.ops) {
    order.push_back(static_cast<int>(std::ranges::find(built.ops, op.built_at, &Op::built_at) - built.ops.begin()));
  }
  return first_misorder(built, order);
}

std::optional<Finding> probe_order(Rig& rig) try {
  return first_misorder(rig.mounted(), rig.order());
} catch (const Stopped& stop) {
  throw Error(std::string("ggml stopped while it ordered a graph: ") + stop.what());
}

}  // namespace opdiff
