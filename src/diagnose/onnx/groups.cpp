#include "diagnose/onnx/groups.h"

#include <format>
#include <ranges>

#include "diagnose/onnx/op_kinds.h"

namespace opdiff::onnx {
namespace {

// No fusion is this long. It bounds the memory where no border is known.
constexpr int64_t most_computing_nodes = 64;

struct Step {
  Call call;
  int64_t number = 0;
  bool is_right = true;
  bool is_foldable = false;
};

// As the deleter of a value's owner, it goes wherever the walker takes the value.
struct Lineage {
  std::shared_ptr<const Step> step;

  void operator()(const void* /*bytes*/) { step.reset(); }
};

const Step* maker_of(const Value& value) {
  const Lineage* lineage = std::get_deleter<Lineage>(value.owner);
  return lineage != nullptr ? lineage->step.get() : nullptr;
}

std::map<int64_t, const Step*> steps_behind(const Step& last) {
  std::map<int64_t, const Step*> steps{{last.number, &last}};
  for (std::vector<const Step*> open{&last}; !open.empty();) {
    const Step* step = open.back();
    open.pop_back();
    for (const Value& input : step->call.inputs) {
      const Step* maker = maker_of(input);
      if (maker != nullptr && steps.emplace(maker->number, maker).second) open.push_back(maker);
    }
  }
  return steps;
}

bool computes_reals(const Step& step) {
  const auto is_real = [](const Value& value) { return value && value.type->kind == Type::Kind::real; };
  return !step.is_foldable && std::ranges::any_of(step.call.outputs, is_real);
}

// Whether loading a model can change how this node runs, even if it stays what it is.
bool is_prepared(const Node& node) { return is_product(node) || node.op.contains("Pool"); }

bool can_concatenate(const Value& value) {
  return value.rank() > 0 && value.type->bits() >= (value.type->kind == Type::Kind::integer ? 8 : 16);
}

// The layout passes rename every value, so the borders come from the level below theirs. This leaves out those that
// would keep them from carrying a convolution's layout into the next node, or from fusing a sum and an activation.
void drop_layout_borders(const Graph& graph, Borders& borders) {
  std::map<std::string, std::vector<const Node*>> readers;
  for (const Node& node : graph.nodes) {
    for (const std::string& name : node.reads()) readers[name].push_back(&node);
  }
  for (const Declared& output : graph.outputs) readers.erase(output.name);
  const auto only_reader = [&](const Node& node) {
    return node.outputs.size() == 1 && readers[node.outputs[0]].size() == 1 ? readers[node.outputs[0]][0] : nullptr;
  };
  for (const Node& node : graph.nodes) {
    const Node* next = is_one_of(node.op, {"Conv", "FusedConv"}) ? only_reader(node) : nullptr;
    if (next == nullptr || is_product(*next) || !bodies_of(*next).empty()) continue;
    borders.makers.erase(node.outputs[0]);
    const Node* last = is_one_of(next->op, {"Add", "Sum"}) ? only_reader(*next) : nullptr;
    if (last != nullptr && is_one_of(last->op, {"Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "Tanh"}))
      borders.makers.erase(next->outputs[0]);
  }
}

}  // namespace

Borders Borders::of(const Piece& whole, ort::Engine& engine) {
  const ort::Level level = engine.settings().level;
  const std::optional<Graph> optimised =
      engine.optimised(*whole.model, whole.path, std::min(level, ort::Level::extended));
  Borders borders;
  if (optimised) {
    for_each_graph(*optimised, [&](const Graph& graph) {
      // A provider with no float16 kernel computes the value in float32, under this name.
      constexpr std::string_view widened = "InsertedPrecisionFreeCast_";
      for (const Node& node : graph.nodes) {
        for (const std::string& name : node.outputs)
          borders.makers.emplace(name.substr(name.starts_with(widened) ? widened.size() : 0), node.op);
      }
      if (level == ort::Level::all) drop_layout_borders(graph, borders);
    });
  }
  for_each_graph(whole.graph(), [&](const Graph& graph) {
    for (const Declared& output : graph.outputs) {
      borders.makers.emplace(output.name, "");
      borders.outputs.insert(output.name);
    }
  });
  borders.makers.erase("");
  return borders;
}

std::optional<Grouper::Group> Grouper::add(Call& call, bool is_right) {
  if (draws_random_numbers(call)) return std::nullopt;
  const auto step = std::make_shared<Step>(call, calls_seen_++, is_right, true);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Step* maker = maker_of(call.inputs[i]);
    step->is_foldable &= !call.inputs[i] || call.is_constant[i] || (maker != nullptr && maker->is_foldable);
  }
  const std::map<int64_t, const Step*> steps = steps_behind(*step);
  const auto border = std::ranges::find_if(call.node.outputs, [&](const std::string& name) { return is_border(name); });
  const auto computing = std::ranges::count_if(steps, [](const auto& entry) { return computes_reals(*entry.second); });
  const bool is_last = border != call.node.outputs.end() || computing >= most_computing_nodes ||
                       std::ssize(steps) >= 16 * most_computing_nodes ||
                       std::ranges::any_of(call.outputs, &Value::is_sequence);
  if (!is_last) {
    for (Value& output : call.outputs) output.owner = std::shared_ptr<const void>(output.data, Lineage{step});
    return std::nullopt;
  }
  const bool is_unchanged = border != call.node.outputs.end() && borders_.makers.at(*border) == call.node.op;
  if (steps.size() == 1 && is_unchanged && !is_prepared(call.node)) return std::nullopt;
  std::vector<Call> calls;
  for (const auto& [number, member] : steps) {
    if (!member->is_right) return std::nullopt;
    calls.push_back(member->call);
  }
  return group_of(calls);
}

Grouper::Group Grouper::group_of(std::span<const Call> calls) const {
  Group group{piece_of(calls, declare_)};
  for (const Call& call : calls) group.ops += (group.ops.empty() ? "" : " + ") + call.node.op;
  Model model = *group.piece.model;
  const std::vector<std::string> names = model.graph.nodes.back().outputs;
  model.graph.outputs.clear();
  const Call& last = calls.back();
  const bool has_border = std::ranges::any_of(last.node.outputs, [&](const auto& name) { return is_border(name); });
  for (size_t i = 0; i < names.size(); ++i) {
    // A result that nothing needs, such as Dropout's mask, would keep the optimiser from its node.
    if (names[i].empty() || (has_border && !is_border(last.node.outputs[i]))) continue;
    group.results.push_back(i);
    std::string& output = model.graph.outputs.emplace_back(names[i]).name;
    if (calls.size() == 1 || borders_.outputs.contains(last.node.outputs[i]) || !can_concatenate(last.outputs[i]))
      continue;
    output += " (copied)";
    model.graph.nodes.push_back({"Concat",
                                 "",
                                 std::format("{} {}", reader_name, i),
                                 model.opsets.at(""),
                                 {names[i]},
                                 {output},
                                 {{"axis", int64_t{0}}}});
  }
  group.piece.model = std::make_shared<const Model>(std::move(model));
  return group;
}

Declare declare_as_in(const Piece& whole) {
  std::map<std::string, Declared> own;
  std::map<int64_t, Dimension> dynamic;
  for (const Declared& input : whole.graph().inputs) {
    const auto given = whole.inputs.find(input.name);
    if (given == whole.inputs.end() || !input.shape || !given->second.is_tensor()) continue;
    own[input.name] = input;
    for (const auto& [dimension, extent] : std::views::zip(*input.shape, given->second.shape)) {
      if (dimension.extent < 0) dynamic.emplace(extent, dimension);
    }
  }
  const bool has_own_scope =
      std::ranges::all_of(whole.graph().nodes, [](const Node& n) { return bodies_of(n).empty(); }) &&
      whole.model->functions.empty();
  return [=](const std::string& name, const Value& value) {
    if (has_own_scope && own.contains(name)) return own.at(name);
    Declared declared = Declared::of(name, value);
    // Integers with one dimension are shapes, whose length is fixed.
    if (!value.is_tensor() || (value.rank() < 2 && value.type->kind == Type::Kind::integer)) return declared;
    for (int axis = 0; axis < value.rank(); ++axis) {
      const int64_t extent = value.shape[axis];
      if (dynamic.contains(extent) && (extent > 1 || axis == 0)) (*declared.shape)[axis] = dynamic.at(extent);
    }
    return declared;
  };
}

}  // namespace opdiff::onnx
