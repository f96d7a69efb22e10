#include <onnx/onnx-data.pb.h>

#include <filesystem>

#include "base/error.h"
#include "base/output_file.h"
#include "formats/onnx/files.h"
#include "formats/onnx/proto.h"

namespace opdiff::onnx {
namespace {

// Leaves room under protobuf's limit for the graph itself.
constexpr int64_t most_inline_bytes = 2'000'000'000;

// Writes a tensor's bytes.
using Store = std::function<void(pb::TensorProto&, const Value&)>;

void store_inline(pb::TensorProto& proto, const Value& value) {
  const std::vector<std::byte> packed = value.type->bits() < 8 ? pack(value) : std::vector<std::byte>();
  const std::span<const std::byte> bytes = packed.empty() ? value.bytes() : packed;
  proto.mutable_raw_data()->assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

void fill(pb::TensorProto& proto, const std::string& name, const Value& value, const Store& store = store_inline) {
  proto.set_name(name);
  proto.set_data_type(number_of_type(*value.type));
  proto.mutable_dims()->Assign(value.shape.begin(), value.shape.end());
  store(proto, value);
}

void fill(pb::SequenceProto& proto, const std::string& name, const Value& value) {
  proto.set_name(name);
  proto.set_elem_type(pb::SequenceProto::TENSOR);
  for (const Value& item : value.items) fill(*proto.add_tensor_values(), "", item);
}

void fill(pb::ValueInfoProto& proto, const Declared& declared) {
  proto.set_name(declared.name);
  if (declared.type != nullptr) onnx::fill(*proto.mutable_type(), declared);
}

void fill(pb::GraphProto& proto, const Graph& graph, const Store& store = store_inline) {
  proto.set_name(graph.name.empty() ? "graph" : graph.name);
  for (const Node& node : graph.nodes) onnx::fill(*proto.add_node(), node);
  for (const Declared& input : graph.inputs) fill(*proto.add_input(), input);
  for (const Declared& output : graph.outputs) fill(*proto.add_output(), output);
  for (const auto& [name, value] : graph.initialisers) fill(*proto.add_initializer(), name, value, store);
}

// Each sets the value and returns its kind.
struct AttributeWriter {
  using Proto = pb::AttributeProto;
  using Kind = Proto::AttributeType;
  Proto& proto;

  // clang-format off
  Kind operator()(int64_t number)          { proto.set_i(number); return Proto::INT; }
  Kind operator()(double number)           { proto.set_f(static_cast<float>(number)); return Proto::FLOAT; }
  Kind operator()(const std::string& text) { proto.set_s(text); return Proto::STRING; }
  Kind operator()(const Value& value)      { fill(*proto.mutable_t(), "", value); return Proto::TENSOR; }
  Kind operator()(const Declared& type)    { onnx::fill(*proto.mutable_tp(), type); return Proto::TYPE_PROTO; }
  // clang-format on
  Kind operator()(const std::vector<int64_t>& list) {
    proto.mutable_ints()->Assign(list.begin(), list.end());
    return Proto::INTS;
  }
  Kind operator()(const std::vector<double>& list) {
    for (const double number : list) proto.add_floats(static_cast<float>(number));
    return Proto::FLOATS;
  }
  Kind operator()(const std::vector<std::string>& list) {
    proto.mutable_strings()->Assign(list.begin(), list.end());
    return Proto::STRINGS;
  }
  Kind operator()(const std::shared_ptr<const Graph>& graph) {
    fill(*proto.mutable_g(), *graph);
    return Proto::GRAPH;
  }
  Kind operator()(const AttributeReference& reference) {
    proto.set_ref_attr_name(reference.name);
    return static_cast<Kind>(reference.kind);
  }
};

void fill(google::protobuf::RepeatedPtrField<pb::AttributeProto>& list, const Attributes& attributes) {
  for (const auto& [name, attribute] : attributes) {
    pb::AttributeProto& proto = *list.Add();
    proto.set_name(name);
    proto.set_type(std::visit(AttributeWriter{proto}, attribute));
  }
}

void fill(google::protobuf::RepeatedPtrField<pb::OperatorSetIdProto>& list, const Opsets& opsets) {
  for (const auto& [domain, version] : opsets) {
    pb::OperatorSetIdProto& proto = *list.Add();
    proto.set_domain(domain);
    proto.set_version(version);
  }
}

void fill(pb::FunctionProto& proto, const Function& function) {
  proto.set_name(function.name);
  proto.set_domain(function.domain);
  if (!function.overload.empty()) proto.set_overload(function.overload);
  for (const Declared& input : function.body.inputs) proto.add_input(input.name);
  for (const Declared& output : function.body.outputs) proto.add_output(output.name);
  for (const Node& node : function.body.nodes) onnx::fill(*proto.add_node(), node);
  proto.mutable_attribute()->Assign(function.parameters.begin(), function.parameters.end());
  fill(*proto.mutable_attribute_proto(), function.defaults);
  fill(*proto.mutable_opset_import(), function.opsets);
}

std::string bytes_of(const google::protobuf::MessageLite& message) {
  if (message.ByteSizeLong() > INT32_MAX) throw Error("an ONNX file cannot hold more than 2 GB");
  return message.SerializeAsString();
}

std::string serialise_with(const Model& model, const Store& store) {
  pb::ModelProto proto;
  proto.set_ir_version(model.ir_version);
  proto.set_producer_name(model.producer);
  fill(*proto.mutable_opset_import(), model.opsets);
  fill(*proto.mutable_graph(), model.graph, store);
  for (const Function& function : model.functions) fill(*proto.add_functions(), function);
  return bytes_of(proto);
}

}  // namespace

void fill(pb::NodeProto& proto, const Node& node) {
  proto.set_op_type(node.op);
  proto.set_domain(node.domain);
  proto.set_name(node.name);
  if (!node.overload.empty()) proto.set_overload(node.overload);
  proto.mutable_input()->Assign(node.inputs.begin(), node.inputs.end());
  proto.mutable_output()->Assign(node.outputs.begin(), node.outputs.end());
  fill(*proto.mutable_attribute(), node.attributes);
}

void fill(pb::TypeProto& proto, const Declared& declared) {
  pb::TypeProto* inner = &proto;
  if (declared.is_optional) inner = inner->mutable_optional_type()->mutable_elem_type();
  if (declared.is_sequence) inner = inner->mutable_sequence_type()->mutable_elem_type();
  auto& tensor = *inner->mutable_tensor_type();
  if (declared.type != nullptr) tensor.set_elem_type(number_of_type(*declared.type));
  if (!declared.shape) return;
  auto& shape = *tensor.mutable_shape();
  for (const Dimension& dimension : *declared.shape) {
    auto& d = *shape.add_dim();
    if (dimension.extent >= 0) {
      d.set_dim_value(dimension.extent);
    } else if (!dimension.name.empty()) {
      d.set_dim_param(dimension.name);
    }
  }
}

std::string serialise(const Model& model) { return serialise_with(model, store_inline); }

void write_model(const Model& model, const std::string& path) {
  int64_t total = 0;
  for (const auto& [name, value] : model.graph.initialisers) total += std::ssize(value.bytes());
  if (total <= most_inline_bytes) return write_atomically(path, serialise(model));

  const std::string data_path = path + ".data";
  std::string graph;
  replace_file(data_path, [&](const Descriptor& file) {
    int64_t offset = 0;
    graph = serialise_with(model, [&](pb::TensorProto& proto, const Value& value) {
      // Shape inference reads the small ones.
      if (value.bytes().size() < 1024 || value.type->bits() < 8) return store_inline(proto, value);
      if (!write_all(file, value.bytes())) throw system_error(data_path);
      proto.set_data_location(pb::TensorProto::EXTERNAL);
      const auto note = [&](const char* key, const std::string& text) {
        auto& entry = *proto.add_external_data();
        entry.set_key(key);
        entry.set_value(text);
      };
      note("location", std::filesystem::path(data_path).filename());
      note("offset", std::to_string(offset));
      note("length", std::to_string(value.bytes().size()));
      offset += std::ssize(value.bytes());
    });
  });
  write_atomically(path, graph);
}

std::string serialise(const Value& value, const std::string& name) {
  if (value.is_optional || !value) {
    pb::OptionalProto proto;
    proto.set_name(name);
    proto.set_elem_type(value.is_sequence ? pb::OptionalProto::SEQUENCE : pb::OptionalProto::TENSOR);
    if (value.is_sequence) fill(*proto.mutable_sequence_value(), "", value);
    if (value.is_tensor()) fill(*proto.mutable_tensor_value(), "", value);
    return bytes_of(proto);
  }
  if (value.is_sequence) {
    pb::SequenceProto proto;
    fill(proto, name, value);
    return bytes_of(proto);
  }
  pb::TensorProto proto;
  fill(proto, name, value);
  return bytes_of(proto);
}

}  // namespace opdiff::onnx
