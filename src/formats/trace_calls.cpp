#include "formats/trace_calls.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace opdiff::trace {
namespace {

using nlohmann::json;

struct DetailWriter {
  const StoreBytes& store;
  std::vector<json>& details;

  json& add(const char* role, const std::string& name) {
    return details.emplace_back(json{{"role", role}, {"name", name}});
  }

  void add(const char* role, const std::string& name, const Value& value, bool is_constant = false) {
    json& fields = add(role, name);
    if (value) fields["type"] = value.type->name;
    if (value.is_tensor()) fields["shape"] = value.shape;
    if (value.is_tensor() && value.data != nullptr) fields["bytes"] = store(value.bytes());
    if (value.is_optional) fields["optional"] = true;
    if (is_constant) fields["constant"] = true;
    for (const Value& item : value.items) add("item", "", item);
  }

  // Lists of numbers can be long, so they are tensors.
  void add(const std::string& name, const onnx::Attribute& attribute) {
    if (const auto* value = std::get_if<Value>(&attribute)) return add("tensor", name, *value);
    if (const auto* list = std::get_if<Shape>(&attribute))
      return add("ints", name, Value::of_integers(types::i64, {std::ssize(*list)}, *list));
    if (const auto* list = std::get_if<std::vector<double>>(&attribute))
      return add("floats", name, Value::of(types::f32, {std::ssize(*list)}, *list));
    if (const auto* number = std::get_if<int64_t>(&attribute)) add("int", name)["value"] = *number;
    if (const auto* number = std::get_if<double>(&attribute)) add("float", name)["value"] = *number;
    if (const auto* text = std::get_if<std::string>(&attribute)) add("string", name)["value"] = *text;
    if (const auto* list = std::get_if<std::vector<std::string>>(&attribute)) {
      add("strings", name);
      for (const std::string& text : *list) add("item", text);
    }
    if (const auto* declared = std::get_if<onnx::Declared>(&attribute);
        declared != nullptr && declared->type != nullptr)
      add("type", name, declared->is_sequence ? Value::sequence(*declared->type, {}) : Value{declared->type});
  }
};

class DetailReader {
 public:
  DetailReader(const std::vector<json>& details, const LoadBytes& load)
      : next_(details.begin()), end_(details.end()), load_(load) {}

  void read_into(onnx::Call& call) {
    while (next_ != end_) {
      const json& fields = *next_++;
      const std::string role = fields.at("role");
      const std::string name = fields.at("name");
      if (role == "input") {
        call.node.inputs.push_back(name);
        call.inputs.push_back(value(fields));
        call.is_constant.push_back(fields.value("constant", false));
      } else if (role == "output") {
        call.node.outputs.push_back(name);
        call.outputs.push_back(value(fields));
      } else {
        call.node.attributes[name] = attribute(role, fields);
      }
    }
  }

 private:
  const json* next_item() { return next_ != end_ && next_->at("role") == "item" ? &*next_++ : nullptr; }

  Value tensor(const json& fields) const {
    Value value{find_type(fields.at("type").get<std::string>()), fields.value("shape", Shape())};
    if (!value || onnx::number_of_type(*value.type) == 0) throw std::out_of_range("a value is of no known type");
    count_of(value.shape);
    if (fields.contains("bytes")) load_(value, fields.at("bytes").get<uint64_t>());
    return value;
  }

  Value value(const json& fields) {
    Value value = fields.contains("type") ? tensor(fields) : Value();
    value.is_sequence = value && !fields.contains("shape");
    value.is_optional = fields.value("optional", false);
    while (const json* item = value.is_sequence ? next_item() : nullptr) value.items.push_back(tensor(*item));
    return value;
  }

  onnx::Attribute attribute(const std::string& role, const json& fields) {
    if (role == "int") return fields.at("value").get<int64_t>();
    if (role == "float") return fields.at("value").get<double>();
    if (role == "string") return fields.at("value").get<std::string>();
    if (role == "strings") {
      std::vector<std::string> list;
      while (const json* item = next_item()) list.push_back(item->at("name"));
      return list;
    }
    if (role == "type") return onnx::Declared{.type = tensor(fields).type, .is_sequence = !fields.contains("shape")};
    Value whole = tensor(fields);
    if (whole.size() > 0 && whole.data == nullptr) throw std::out_of_range("an attribute has no values");
    if (role == "ints") return whole.integers();
    if (role == "floats") return whole.values();
    if (role != "tensor") throw std::out_of_range("a detail is of no known role");
    return whole;
  }

  std::vector<json>::const_iterator next_, end_;
  const LoadBytes& load_;
};

bool lacks_data(const Value& value) {
  return (value.size() > 0 && value.data == nullptr) || std::ranges::any_of(value.items, lacks_data);
}

}  // namespace

json encode_call(const onnx::Call& call, const StoreBytes& store, std::vector<json>& details) {
  const onnx::Node& node = call.node;
  DetailWriter writer{store, details};
  for (size_t i = 0; i < node.inputs.size(); ++i)
    writer.add("input", node.inputs[i], call.inputs.at(i), i < call.is_constant.size() && call.is_constant[i]);
  for (size_t i = 0; i < node.outputs.size(); ++i)
    writer.add("output", node.outputs[i], i < call.outputs.size() ? call.outputs[i] : Value());
  for (const auto& [name, attribute] : node.attributes) writer.add(name, attribute);
  json fields{
      {"op", node.op},
      {"name", node.name},
      {"group", call.scope},
      {"onnx",
       {{"domain", node.domain}, {"opset", node.opset}, {"top_node", call.top_node}, {"ran", !call.outputs.empty()}}}};
  const auto is_graph = [](const auto& named) {
    return std::holds_alternative<std::shared_ptr<const onnx::Graph>>(named.second);
  };
  if (std::ranges::any_of(node.attributes, is_graph)) fields["unreadable"] = "the trace lacks its subgraphs";
  return fields;
}

onnx::Call decode_call(const json& fields, const std::vector<json>& details, const LoadBytes& load) {
  const json& own = fields.at("onnx");
  onnx::Call call{.node = {fields.at("op"), own.at("domain"), fields.at("name"), own.at("opset")},
                  .scope = fields.value("group", ""),
                  .top_node = own.value("top_node", 0)};
  DetailReader(details, load).read_into(call);
  if (!own.value("ran", true)) call.outputs.clear();
  return call;
}

bool lacks_values(const onnx::Call& call) {
  return std::ranges::any_of(call.inputs, lacks_data) || std::ranges::any_of(call.outputs, lacks_data);
}

}  // namespace opdiff::trace
