#include "graph/onnx/walker.h"

#include <algorithm>
#include <generator>

#include "base/error.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

using Calls = std::generator<Call&>;
using Values = std::vector<Value>;
using std::ranges::elements_of;

constexpr int64_t most_loop_steps = 1 << 20;  // A loop that never ends must not hang the check.

// Says what is wrong with a node. The walker adds the file and the node.
void require(bool holds, const char* complaint) {
  if (!holds) throw std::length_error(complaint);
}

// One run of one graph.
struct Frame {
  const Graph& graph;
  const Frame* outer = nullptr;  // Whose values it sees.
  std::string scope;
  int depth = 0;
  NamedValues values;

  const Value* find(const std::string& name) const {
    if (const auto own = values.find(name); own != values.end()) return &own->second;
    if (const auto own = graph.initialisers.find(name); own != graph.initialisers.end()) return &own->second;
    return outer != nullptr ? outer->find(name) : nullptr;
  }

  Value get(const std::string& name) const {
    const Value* value = find(name);
    if (value == nullptr && !name.empty())
      throw std::length_error("nothing before it makes \"" + name + "\", and ONNX requires nodes in running order");
    return value == nullptr ? Value() : *value;
  }

  Frame enter(const Graph& body, const Node& node, std::string_view part, const Values& arguments) const {
    require(depth < deepest_nesting, "bodies and functions nest more than 32 deep");
    require(arguments.size() <= body.inputs.size(), "it has more inputs than its body");
    Frame inner{body, this, (scope.empty() ? "" : scope + "/") + node.label() + "/" + std::string(part), depth + 1};
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      const std::string& name = body.inputs[i].name;
      if (i < arguments.size() || !body.initialisers.contains(name))
        inner.values[name] = i < arguments.size() ? arguments[i] : Value();
    }
    return inner;
  }
};

const Graph& body_of(const Node& node, std::string_view attribute) {
  const auto* body = node.find<std::shared_ptr<const Graph>>(attribute);
  require(body != nullptr, "it has no body");
  return **body;
}

int64_t single(const Value& value) {
  require(value.size() == 1, "a condition or a count is not one number");
  return value.integers()[0];
}

int64_t listed(const Node& node, std::string_view attribute, size_t index) {
  const auto* list = node.find<Shape>(attribute);
  return list != nullptr && index < list->size() ? (*list)[index] : 0;
}

// With no step, only the body's declaration tells what a step would have given.
Value stack_steps(const Values& steps, const Declared& declared, int64_t axis) {
  Shape shape;
  for (const Dimension& d : declared.shape.value_or({})) shape.push_back(std::max<int64_t>(d.extent, 0));
  if (axis < 0) axis += 1 + (steps.empty() ? std::ssize(shape) : steps[0].rank());
  if (!steps.empty()) return stacked(steps, static_cast<int>(axis));
  shape.insert(shape.begin() + std::clamp<int64_t>(axis, 0, std::ssize(shape)), 0);
  return Value::uninitialised(declared.type != nullptr ? *declared.type : types::f32, shape);
}

// For each node, the names that nothing after it reads.
std::vector<std::vector<std::string>> last_uses(const Graph& graph) {
  std::map<std::string, size_t> last;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].reads()) last[name] = i;
    for (const std::string& name : graph.nodes[i].outputs) last[name] = i;
  }
  for (const Declared& output : graph.outputs) last.erase(output.name);
  std::vector<std::vector<std::string>> names(graph.nodes.size());
  for (const auto& [name, index] : last) names[index].push_back(name);
  return names;
}

void bind_attributes(Graph& graph, const Attributes& given) {
  for (Node& node : graph.nodes) {
    Attributes bound;
    for (auto& [name, attribute] : node.attributes) {
      if (const auto* reference = std::get_if<AttributeReference>(&attribute)) {
        if (const auto found = given.find(reference->name); found != given.end()) bound[name] = found->second;
      } else if (const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute)) {
        const auto copy = std::make_shared<Graph>(**body);
        bind_attributes(*copy, given);
        bound[name] = copy;
      } else {
        bound[name] = std::move(attribute);
      }
    }
    node.attributes = std::move(bound);
  }
}

}  // namespace

struct Walker::State {
  const Model& model;
  std::string name;
  Values outputs;
  int top_node = 0;
  std::optional<Calls> calls;
  std::optional<std::ranges::iterator_t<Calls>> current;

  Calls walk(Frame frame, Values& results) {
    const auto unused_after = last_uses(frame.graph);
    for (size_t index = 0; index < frame.graph.nodes.size(); ++index) {
      const Node& node = frame.graph.nodes[index];
      if (frame.depth == 0) top_node = static_cast<int>(index);
      Call call{node, {}, {}, frame.scope, top_node};
      try {
        for (const std::string& input : node.inputs) call.inputs.push_back(frame.get(input));
        co_yield elements_of(run_node(frame, call));
        require(call.outputs.size() >= node.outputs.size(), "it gives fewer values than it has outputs");
      } catch (const std::length_error& error) {
        throw Error(name + ": " + node.op + " \"" + node.label() + "\": " + error.what());
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (!node.outputs[i].empty()) frame.values[node.outputs[i]] = std::move(call.outputs[i]);
      }
      for (const std::string& unused : unused_after[index]) frame.values.erase(unused);
    }
    results.clear();
    for (const Declared& output : frame.graph.outputs) {
      if (frame.find(output.name) == nullptr) throw Error(name + ": nothing makes the output \"" + output.name + "\"");
      results.push_back(frame.get(output.name));
    }
  }

  Calls run_node(const Frame& frame, Call& call) {
    const Node& node = call.node;
    const auto function = std::ranges::find_if(model.functions, [&](const Function& f) {
      return f.name == node.op && f.domain == node.domain && f.overload == node.overload;
    });
    if (function != model.functions.end()) return run_function(frame, call, instantiate(*function, node));
    if (!node.domain.empty()) return hand_over(call);
    if (node.op == "Loop") return run_loop(frame, call);
    if (node.op == "Scan") return node.opset < 9 ? run_batched_scan(frame, call) : run_scan(frame, call);
    if (node.op == "SequenceMap") return run_map(frame, call);
    if (node.op != "If") return hand_over(call);
    require(call.inputs.size() == 1, "it has no condition");
    const char* branch = single(call.inputs[0]) != 0 ? "then_branch" : "else_branch";
    return walk(frame.enter(body_of(node, branch), node, branch, {}), call.outputs);
  }

  static Calls hand_over(Call& call) { co_yield call; }

  Calls run_function(const Frame& frame, Call& call, Graph body) {
    Frame inner = frame.enter(body, call.node, call.node.op, call.inputs);
    inner.outer = nullptr;
    co_yield elements_of(walk(std::move(inner), call.outputs));
  }

  Calls run_loop(const Frame& frame, Call& call) {
    const Graph& body = body_of(call.node, "body");
    Values state = call.inputs;  // The step, the condition, and the carried values.
    require(state.size() >= 2 && body.outputs.size() + 1 >= state.size(), "it does not match its body");
    const int64_t limit = state[0] ? single(state[0]) : INT64_MAX;
    if (!state[1]) state[1] = Value::of_integers(types::boolean, {}, Shape{1});
    const size_t carried = state.size() - 1;
    std::vector<Values> steps(body.outputs.size() - carried);
    for (int64_t step = 0; step < limit && single(state[1]) != 0; ++step) {
      require(step < most_loop_steps, "it has not ended after 2^20 steps");
      state[0] = Value::of_integers(types::i64, {}, Shape{step});
      Values results;
      co_yield elements_of(walk(frame.enter(body, call.node, "body", state), results));
      std::copy_n(results.begin(), carried, state.begin() + 1);
      for (size_t i = 0; i < steps.size(); ++i) steps[i].push_back(results[carried + i]);
    }
    call.outputs.assign(state.begin() + 2, state.end());
    for (size_t i = 0; i < steps.size(); ++i)
      call.outputs.push_back(stack_steps(steps[i], body.outputs[carried + i], 0));
  }

  Calls run_scan(const Frame& frame, Call& call) {
    const Node& node = call.node;
    const Graph& body = body_of(node, "body");
    const auto* scanned = node.find<int64_t>("num_scan_inputs");
    require(scanned != nullptr && *scanned > 0 && *scanned <= std::ssize(call.inputs), "it has nothing to scan");
    const size_t carried = call.inputs.size() - *scanned;
    require(body.outputs.size() >= carried, "it does not match its body");
    std::vector<int> axes;
    for (int64_t i = 0; i < *scanned; ++i) {
      const Value& input = call.inputs[carried + i];
      const int64_t axis = listed(node, "scan_input_axes", i);
      require(axis >= -input.rank() && axis < input.rank(), "it scans an axis that does not exist");
      axes.push_back(static_cast<int>(axis < 0 ? axis + input.rank() : axis));
      require(input.shape[axes[i]] == call.inputs[carried].shape[axes[0]], "its inputs differ in length");
    }
    const int64_t length = call.inputs[carried].shape[axes[0]];
    Values state = call.inputs;
    std::vector<Values> steps(body.outputs.size() - carried);
    for (int64_t step = 0; step < length; ++step) {
      for (size_t i = 0; i < axes.size(); ++i) {
        const bool is_reversed = listed(node, node.opset < 9 ? "directions" : "scan_input_directions", i) != 0;
        state[carried + i] = item_along(call.inputs[carried + i], axes[i], is_reversed ? length - 1 - step : step);
      }
      Values results;
      co_yield elements_of(walk(frame.enter(body, node, "body", state), results));
      std::copy_n(results.begin(), carried, state.begin());
      for (size_t i = 0; i < steps.size(); ++i) steps[i].push_back(results[carried + i]);
    }
    call.outputs.assign(state.begin(), state.begin() + static_cast<int64_t>(carried));
    for (size_t i = 0; i < steps.size(); ++i) {
      if (listed(node, "scan_output_directions", i) != 0) std::ranges::reverse(steps[i]);
      call.outputs.push_back(stack_steps(steps[i], body.outputs[carried + i], listed(node, "scan_output_axes", i)));
    }
  }

  // In opset 8, Scan starts with the lengths, and all else has a batch dimension.
  Calls run_batched_scan(const Frame& frame, Call& call) {
    require(call.inputs.size() > 1 && call.inputs[1].rank() > 0, "it has nothing to scan");
    require(!call.inputs[0], "opdiff does not support the sequence_lens of opset 8");
    std::vector<Values> batches(body_of(call.node, "body").outputs.size());
    for (int64_t batch = 0; batch < call.inputs[1].shape[0]; ++batch) {
      Call one{call.node};
      for (size_t i = 1; i < call.inputs.size(); ++i) one.inputs.push_back(item_along(call.inputs[i], 0, batch));
      co_yield elements_of(run_scan(frame, one));
      for (size_t i = 0; i < batches.size(); ++i) batches[i].push_back(one.outputs[i]);
    }
    for (const Values& parts : batches) call.outputs.push_back(stacked(parts, 0));
  }

  Calls run_map(const Frame& frame, Call& call) {
    const Graph& body = body_of(call.node, "body");
    require(!call.inputs.empty() && call.inputs[0].is_sequence, "it has no sequence");
    for (const Declared& output : body.outputs)
      call.outputs.push_back(Value::sequence(output.type != nullptr ? *output.type : types::f32, {}));
    for (size_t item = 0; item < call.inputs[0].items.size(); ++item) {
      Values arguments;
      for (const Value& input : call.inputs) {
        require(!input.is_sequence || input.items.size() == call.inputs[0].items.size(), "its inputs differ in length");
        arguments.push_back(input.is_sequence ? input.items[item] : input);
      }
      Values results;
      co_yield elements_of(walk(frame.enter(body, call.node, "body", arguments), results));
      for (size_t i = 0; i < results.size(); ++i) {
        require(results[i].is_tensor(), "its body gives no tensor");
        call.outputs[i].type = results[i].type;
        call.outputs[i].items.push_back(results[i]);
      }
    }
  }
};

Walker::Walker(const Model& model, NamedValues inputs, std::string name)
    : state_(std::make_unique<State>(model, std::move(name))) {
  state_->calls.emplace(state_->walk({.graph = model.graph, .values = std::move(inputs)}, state_->outputs));
}

Walker::~Walker() = default;

Call* Walker::next() {
  auto& current = state_->current;
  if (!current) {
    current.emplace(state_->calls->begin());
  } else if (*current != std::default_sentinel) {
    ++*current;
  }
  return *current == std::default_sentinel ? nullptr : &**current;
}

const std::vector<Value>& Walker::outputs() const { return state_->outputs; }

std::vector<Value> run_graph(const Model& model, NamedValues inputs, const NodeRunner& run, std::string name) {
  Walker walker(model, std::move(inputs), std::move(name));
  while (Call* call = walker.next()) call->outputs = run(*call);
  return walker.outputs();
}

Graph instantiate(const Function& function, const Node& caller) {
  Attributes given = caller.attributes;
  given.insert_range(function.defaults);
  Graph body = function.body;
  bind_attributes(body, given);
  return body;
}

}  // namespace opdiff::onnx
