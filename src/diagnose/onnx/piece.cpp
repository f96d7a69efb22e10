#include "diagnose/onnx/piece.h"

#include <set>

#include "diagnose/onnx/op_kinds.h"

namespace opdiff::onnx {
namespace {

// The oldest that has the opset, so that an older ONNX Runtime takes whatever it can.
int64_t ir_version_for(int opset) {
  return opset <= 14 ? 7 : opset <= 18 ? 8 : opset <= 20 ? 9 : opset <= 22 ? 10 : std::min(opset - 12, 13);
}

std::set<std::string> names_read(const Graph& graph) {
  std::set<std::string> names;
  for (const Node& node : graph.nodes) names.insert_range(node.reads());
  names.erase("");
  return names;
}

// An optional result that nothing reads, such as Dropout's mask, would keep the optimiser from its node.
void declare_ends(Graph& graph) {
  std::set<std::string> used = names_read(graph);
  for (const Declared& output : graph.outputs) used.insert(output.name);
  for (const Node& node : graph.nodes) {
    if (std::ranges::any_of(node.outputs, [&](const std::string& name) { return used.contains(name); })) continue;
    for (const std::string& name : node.outputs) {
      if (!name.empty()) graph.outputs.push_back({name});
    }
  }
}

// Names repeat in the steps of a loop, and change at a function's border. So the values decide what is what.
class Flattener {
 public:
  explicit Flattener(const Declare& declare) : declare_(declare) {}

  void add(const Call& call) {
    Node node = call.node;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!node.inputs[i].empty()) node.inputs[i] = name_of_input(call, i);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty())
        node.outputs[i] = remember(node.outputs[i], i < call.outputs.size() ? call.outputs[i] : Value(), call.scope);
    }
    if (!node.name.empty()) node.name = unused(node.name, node_names_);
    model_.opsets.emplace(node.domain, node.opset);
    model_.graph.nodes.push_back(std::move(node));
  }

  Piece finish() {
    constexpr int any_opset = 17;
    model_.ir_version = ir_version_for(model_.opsets.emplace("", any_opset).first->second);
    model_.producer = "opdiff";
    declare_ends(model_.graph);
    return {std::make_shared<const Model>(std::move(model_)), std::move(inputs_)};
  }

 private:
  struct Known {
    std::string name;
    Value value;
    std::string scope;
  };

  static std::string unused(const std::string& wanted, std::map<std::string, int>& uses) {
    std::string name = wanted;
    while (!uses.emplace(name, 0).second) name = wanted + "." + std::to_string(++uses[wanted]);
    return name;
  }

  std::string remember(const std::string& name, const Value& value, const std::string& scope) {
    return (by_name_[name] = by_bytes_[value.data] = {unused(name, value_names_), value, scope}).name;
  }

  std::string name_of_input(const Call& call, size_t index) {
    const Value& value = call.inputs[index];
    const auto namesake = by_name_.find(call.node.inputs[index]);
    if (namesake != by_name_.end() && is_same(namesake->second.value, value)) return namesake->second.name;
    const auto twin = by_bytes_.find(value.data);
    if (twin != by_bytes_.end() && !(twin->second.scope.empty() && call.scope.empty()) &&
        is_same(twin->second.value, value))
      return twin->second.name;
    std::string name = remember(call.node.inputs[index], value, call.scope);
    if (index < call.is_constant.size() && call.is_constant[index]) {
      model_.graph.initialisers[name] = value;
    } else if (value.is_sequence && value.items.empty()) {  // ONNX Runtime's C API cannot pass one.
      model_.graph.nodes.push_back(
          {"SequenceEmpty", "", "", call.node.opset, {}, {name}, {{"dtype", int64_t{number_of_type(*value.type)}}}});
    } else {
      model_.graph.inputs.push_back(declare_(call.node.inputs[index], value));
      model_.graph.inputs.back().name = name;
      inputs_[name] = value;
    }
    return name;
  }

  const Declare& declare_;
  Model model_;
  NamedValues inputs_;
  std::map<std::string, Known> by_name_;
  std::map<const std::byte*, Known> by_bytes_;
  std::map<std::string, int> value_names_, node_names_;
};

NamedValues results_named(const Piece& piece, std::set<std::string> names, const NodeRunner& run) {
  Model model = *piece.model;
  Graph& graph = model.graph;
  graph.outputs.clear();
  graph.nodes.clear();
  for (const std::string& name : names) graph.outputs.push_back({name});
  for (auto node = piece.graph().nodes.rbegin(); node != piece.graph().nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](const std::string& name) { return names.contains(name); })) continue;
    names.insert_range(node->reads());
    graph.nodes.push_back(*node);
  }
  std::ranges::reverse(graph.nodes);
  const std::vector<Value> values = run_graph(model, piece.inputs, run, piece.path);
  NamedValues results;
  for (size_t i = 0; i < values.size(); ++i) results[graph.outputs[i].name] = values[i];
  return results;
}

// Before IR version 4, every initialiser is listed as an input. Since then, one that is listed can be replaced.
bool is_constant(const Piece& piece, const std::string& name) {
  return piece.graph().initialisers.contains(name) && !piece.inputs.contains(name) &&
         (piece.model->ir_version < 4 || !std::ranges::contains(piece.graph().inputs, name, &Declared::name));
}

std::set<std::string> foldable_results(const Piece& piece) {
  std::set<std::string> names;
  const auto is_known = [&](const std::string& name) {
    return name.empty() || names.contains(name) || is_constant(piece, name);
  };
  for (const Node& node : piece.graph().nodes) {
    if (std::ranges::all_of(node.reads(), is_known)) names.insert_range(node.outputs);
  }
  return names;
}

}  // namespace

Piece piece_of(std::span<const Call> calls, const Declare& declare) {
  Flattener flattener(declare);
  for (const Call& call : calls) flattener.add(call);
  return flattener.finish();
}

Piece part_of(const Piece& piece, const std::vector<bool>& is_chosen, const NodeRunner& run, const Declare& declare) {
  const Model& whole = *piece.model;
  Model model{
      std::max<int64_t>(whole.ir_version, 4), whole.producer, whole.opsets, {whole.graph.name}, whole.functions};
  Graph& graph = model.graph;
  std::set<std::string> made;
  for (size_t i = 0; i < is_chosen.size(); ++i) {
    if (is_chosen[i]) made.insert_range(graph.nodes.emplace_back(whole.graph.nodes[i]).outputs);
  }
  for (const Declared& output : whole.graph.outputs) {
    if (made.contains(output.name)) graph.outputs.push_back({output.name});
  }
  declare_ends(graph);

  std::set<std::string> needed = names_read(graph);
  std::erase_if(needed, [&](const std::string& name) { return made.contains(name); });
  const std::set<std::string> foldable = foldable_results(piece);
  NamedValues inputs;
  for (const auto& [name, value] : results_named(piece, needed, run)) {
    if (is_constant(piece, name) || (foldable.contains(name) && value.is_tensor())) {
      graph.initialisers[name] = value;
    } else {
      const auto own = std::ranges::find(whole.graph.inputs, name, &Declared::name);
      graph.inputs.push_back(own != whole.graph.inputs.end() ? *own : declare(name, value));
      inputs[name] = value;
    }
  }
  return {std::make_shared<const Model>(std::move(model)), std::move(inputs)};
}

Piece with_results_given(const Piece& piece, const NamedValues& results) {
  Model model = *piece.model;
  std::erase_if(model.graph.nodes,
                [&](const Node& node) { return !node.outputs.empty() && results.contains(node.outputs[0]); });
  NamedValues inputs = piece.inputs;
  for (const auto& [name, value] : results) model.graph.inputs.push_back(Declared::of(name, inputs[name] = value));
  return {std::make_shared<const Model>(std::move(model)), std::move(inputs)};
}

std::vector<Value> run_piece(const Piece& piece, const NodeRunner& run) {
  return run_graph(*piece.model, piece.inputs, run, piece.path);
}

std::vector<Call> calls_of(const Piece& piece, const NodeRunner& run) {
  const Constants constants(piece);
  std::vector<Call> calls;
  run_piece(piece, [&](const Call& call) {
    constants.mark(calls.emplace_back(call));
    return calls.back().outputs = run(call);
  });
  return calls;
}

Constants::Constants(const Piece& piece) {
  for_each_graph(piece.graph(), [&](const Graph& graph) {
    for (const auto& [name, value] : graph.initialisers) {
      if (&graph != &piece.graph() || is_constant(piece, name)) sorted_starts_.push_back(value.data);
    }
  });
  std::ranges::sort(sorted_starts_);
}

void Constants::mark(Call& call) const {
  call.is_constant.clear();
  for (const Value& input : call.inputs)
    call.is_constant.push_back(input.is_tensor() && std::ranges::binary_search(sorted_starts_, input.data));
}

}  // namespace opdiff::onnx
