#include <charconv>
#include <filesystem>

#include "formats/onnx/proto.h"

namespace opdiff::onnx {
namespace {

[[noreturn]] void refuse(const std::string& cause) { throw std::length_error(cause); }
std::string in_quotes(const std::string& name) { return "\"" + name + "\""; }
std::string domain_of(const std::string& name) { return name == "ai.onnx" ? "" : name; }

const Type& element_type(int number, const std::string& name) {
  if (const Type* type = type_of_number(number)) return *type;
  const bool is_known = pb::TensorProto::DataType_IsValid(number);
  refuse(in_quotes(name) + " has the type " +
         (is_known ? std::string(pb::TensorProto::DataType_Name(number)) : std::to_string(number)) +
         ", which opdiff does not support");
}

Declared declared(const std::string& name, const pb::TypeProto& type) {
  Declared result{name};
  if (type.has_optional_type()) {
    result = declared(name, type.optional_type().elem_type());
    result.is_optional = true;
  } else if (type.has_sequence_type()) {
    result = declared(name, type.sequence_type().elem_type());
    if (result.is_sequence) refuse(in_quotes(name) + " is a sequence of sequences, which opdiff does not support");
    result.is_sequence = true;
  } else if (type.has_tensor_type()) {
    const auto& tensor = type.tensor_type();
    if (tensor.elem_type() != pb::TensorProto::UNDEFINED) result.type = &element_type(tensor.elem_type(), name);
    if (tensor.has_shape()) result.shape.emplace();
    for (const auto& d : tensor.shape().dim())
      result.shape->push_back({d.has_dim_value() ? d.dim_value() : -1, d.dim_param()});
  } else if (type.value_case() != pb::TypeProto::VALUE_NOT_SET) {
    refuse(in_quotes(name) + " is a map or a sparse tensor, which opdiff does not support");
  }
  return result;
}

Value from_bytes(const std::string& name, const Type& type, const Shape& shape, std::span<const std::byte> bytes,
                 const Mapping* file) {
  if (const int64_t needed = packed_size(type, count_of(shape)); std::ssize(bytes) != needed) {
    refuse(in_quotes(name) + " has " + std::to_string(bytes.size()) + " bytes, but " + describe(Value{&type, shape}) +
           " needs " + std::to_string(needed));
  }
  if (file == nullptr || type.bits() < 8) return unpack(type, shape, bytes.data());
  return {&type, shape, bytes.data(), std::make_shared<const Mapping>(*file)};
}

// The low `width` bytes of each number.
template <typename Numbers>
std::vector<std::byte> narrowed(const Numbers& numbers, int64_t width) {
  std::vector<std::byte> bytes;
  for (const auto& number : numbers) bytes.append_range(std::as_bytes(std::span(&number, 1)).first(width));
  return bytes;
}

std::vector<std::byte> typed_data(const pb::TensorProto& proto, const Type& type) {
  if (&type == &types::f32) return narrowed(proto.float_data(), 4);
  if (&type == &types::f64) return narrowed(proto.double_data(), 8);
  if (&type == &types::i64) return narrowed(proto.int64_data(), 8);
  if (&type == &types::u64 || &type == &types::u32) return narrowed(proto.uint64_data(), type.block_bytes);
  return narrowed(proto.int32_data(), type.block_bytes);
}

}  // namespace

void read_opsets(const google::protobuf::RepeatedPtrField<pb::OperatorSetIdProto>& imports, Opsets& opsets) {
  for (const auto& opset : imports) opsets[domain_of(opset.domain())] = static_cast<int>(opset.version());
}

Value ProtoReader::tensor(const pb::TensorProto& proto, const Mapping* file, std::span<const std::byte> raw) {
  const Type& type = element_type(proto.data_type(), proto.name());
  const Shape shape(proto.dims().begin(), proto.dims().end());
  if (proto.data_location() == pb::TensorProto::EXTERNAL) return external_tensor(proto, type, shape);
  if (!raw.empty()) return from_bytes(proto.name(), type, shape, raw, file);
  if (!proto.has_raw_data()) return from_bytes(proto.name(), type, shape, typed_data(proto, type), nullptr);
  return from_bytes(proto.name(), type, shape, std::as_bytes(std::span(proto.raw_data())), nullptr);
}

std::vector<std::string> ProtoReader::external_paths() const {
  std::vector<std::string> paths;
  paths.reserve(external_files_.size());
  for (const auto& [location, file] : external_files_) paths.push_back(std::filesystem::path(folder_) / location);
  return paths;
}

Value ProtoReader::external_tensor(const pb::TensorProto& proto, const Type& type, const Shape& shape) {
  namespace fs = std::filesystem;
  std::string location;
  int64_t offset = 0;
  int64_t length = packed_size(type, count_of(shape));
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    int64_t& number = entry.key() == "offset" ? offset : length;
    const char* end = entry.value().data() + entry.value().size();
    const auto [stop, failure] = std::from_chars(entry.value().data(), end, number);
    if (failure != std::errc() || stop != end || number < 0)
      refuse(in_quotes(proto.name()) + " has the external " + entry.key() + " " + in_quotes(entry.value()));
  }
  auto file = external_files_.find(location);
  if (file == external_files_.end()) {
    // Links are followed first, so that none leads out.
    std::error_code failure;
    const fs::path folder = fs::weakly_canonical(folder_, failure);
    const fs::path path = fs::weakly_canonical(folder / location, failure);
    const fs::path inside = path.lexically_relative(folder);
    if (folder_.empty() || failure || inside.empty() || *inside.begin() == ".." || location.contains('\0'))
      refuse("the data of " + in_quotes(proto.name()) + " is in " + in_quotes(location) +
             ", outside the model's folder");
    if (!fs::is_regular_file(path, failure))
      refuse("the data of " + in_quotes(proto.name()) + " is in " + path.string() + ", which is missing");
    file = external_files_.emplace(location, Mapping::of_file(path)).first;
  }
  const std::span<const std::byte> bytes = file->second.bytes();
  if (offset > std::ssize(bytes) || length > std::ssize(bytes) - offset)
    refuse("the data of " + in_quotes(proto.name()) + " reaches past the end of " + in_quotes(location));
  return from_bytes(proto.name(), type, shape, bytes.subspan(offset, length), &file->second);
}

Attribute ProtoReader::attribute(const pb::AttributeProto& proto, const Opsets& opsets) {
  using Proto = pb::AttributeProto;
  if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name(), proto.type()};
  switch (proto.type()) {
    case Proto::INT:
      return proto.i();
    case Proto::FLOAT:
      return double{proto.f()};
    case Proto::STRING:
      return proto.s();
    case Proto::INTS:
      return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
    case Proto::FLOATS:
      return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case Proto::STRINGS:
      return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    case Proto::TENSOR:
      return tensor(proto.t());
    case Proto::GRAPH:
      return std::make_shared<const Graph>(graph(proto.g(), opsets));
    case Proto::TYPE_PROTO:
      return declared(proto.name(), proto.tp());
    default:
      refuse("the attribute " + in_quotes(proto.name()) + " is of the kind " +
             std::string(Proto::AttributeType_Name(proto.type())) + ", which opdiff does not support");
  }
}

Node ProtoReader::node(const pb::NodeProto& proto, const Opsets& opsets) {
  Node node{.op = proto.op_type(),
            .domain = domain_of(proto.domain()),
            .name = proto.name(),
            .inputs = {proto.input().begin(), proto.input().end()},
            .outputs = {proto.output().begin(), proto.output().end()},
            .overload = proto.overload()};
  const auto opset = opsets.find(node.domain);
  if (opset == opsets.end())
    refuse(node.op + " " + in_quotes(node.label()) + " is of the domain " + in_quotes(node.domain) +
           ", which is not imported");
  node.opset = opset->second;
  for (const auto& each : proto.attribute()) node.attributes[each.name()] = attribute(each, opsets);
  return node;
}

Graph ProtoReader::graph(const pb::GraphProto& proto, const Opsets& opsets) {
  if (proto.sparse_initializer_size() > 0) refuse("it has sparse initialisers, which opdiff does not support");
  Graph graph{proto.name()};
  for (const auto& input : proto.input()) graph.inputs.push_back(declared(input.name(), input.type()));
  for (const auto& output : proto.output()) graph.outputs.push_back(declared(output.name(), output.type()));
  for (const auto& each : proto.initializer()) graph.initialisers[each.name()] = tensor(each);
  for (const auto& each : proto.node()) graph.nodes.push_back(node(each, opsets));
  return graph;
}

Function ProtoReader::function(const pb::FunctionProto& proto, Opsets opsets) {
  read_opsets(proto.opset_import(), opsets);
  Function function{proto.name(), domain_of(proto.domain()), proto.overload()};
  for (const std::string& input : proto.input()) function.body.inputs.push_back({input});
  for (const std::string& output : proto.output()) function.body.outputs.push_back({output});
  for (const auto& each : proto.node()) function.body.nodes.push_back(node(each, opsets));
  function.parameters.assign(proto.attribute().begin(), proto.attribute().end());
  for (const auto& each : proto.attribute_proto()) function.defaults[each.name()] = attribute(each, opsets);
  function.opsets = std::move(opsets);
  return function;
}

}  // namespace opdiff::onnx
