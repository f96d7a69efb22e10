#include <onnx/onnx-data.pb.h>

#include <filesystem>

#include "base/error.h"
#include "formats/onnx/files.h"
#include "formats/onnx/proto.h"

namespace opdiff::onnx {
namespace {

using Bytes = std::span<const std::byte>;

std::length_error damaged() { return std::length_error("is cut short, damaged, or not of ONNX's format"); }

uint64_t take_varint(Bytes& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto next = static_cast<uint64_t>(bytes[0]);
    bytes = bytes.subspan(1);
    value |= (next & 0x7f) << shift;
    if (next < 0x80) return value;
  }
  throw damaged();
}

// Protobuf copies whatever it parses. So this parses all of a message but one field, and returns where that lies.
std::vector<Bytes> parse_except(Bytes bytes, int skipped_field, google::protobuf::MessageLite& message) {
  enum Wire { varint = 0, fixed64 = 1, delimited = 2, fixed32 = 5 };
  std::vector<Bytes> skipped;
  std::string rest;
  while (!bytes.empty()) {
    const std::byte* start = bytes.data();
    const uint64_t tag = take_varint(bytes);
    const uint64_t wire = tag % 8;
    const uint64_t number = wire == varint || wire == delimited ? take_varint(bytes) : 0;
    const uint64_t size = wire == delimited ? number : wire == fixed64 ? 8 : wire == fixed32 ? 4 : 0;
    if (size > bytes.size()) throw damaged();
    if (wire == delimited && std::cmp_equal(tag / 8, skipped_field)) {
      skipped.push_back(bytes.first(size));
    } else {
      rest.append(reinterpret_cast<const char*>(start), bytes.data() + size - start);
    }
    bytes = bytes.subspan(size);
  }
  if (!message.MergeFromString(rest)) throw damaged();
  return skipped;
}

std::pair<std::string, Value> mapped_tensor(ProtoReader& reader, const Mapping& file, Bytes bytes) {
  pb::TensorProto proto;
  const std::vector<Bytes> raw = parse_except(bytes, pb::TensorProto::kRawDataFieldNumber, proto);
  return {proto.name(), reader.tensor(proto, &file, raw.empty() ? Bytes() : raw.back())};
}

Model parse_model(ProtoReader& reader, const Mapping& file) {
  pb::ModelProto proto;
  const std::vector<Bytes> graphs = parse_except(file.bytes(), pb::ModelProto::kGraphFieldNumber, proto);
  if (graphs.size() != 1 || proto.opset_import_size() == 0) throw damaged();
  Model model{proto.ir_version(), proto.producer_name()};
  read_opsets(proto.opset_import(), model.opsets);
  pb::GraphProto graph;
  const std::vector<Bytes> initialisers = parse_except(graphs[0], pb::GraphProto::kInitializerFieldNumber, graph);
  model.graph = reader.graph(graph, model.opsets);
  for (const Bytes bytes : initialisers) model.graph.initialisers.insert(mapped_tensor(reader, file, bytes));
  for (const auto& function : proto.functions()) model.functions.push_back(reader.function(function, model.opsets));
  model.data_files = reader.external_paths();
  return model;
}

Value read_sequence(ProtoReader& reader, const pb::SequenceProto& proto, const Declared& declared) {
  Value sequence = Value::sequence(declared.type != nullptr ? *declared.type : types::f32, {});
  for (const auto& item : proto.tensor_values()) sequence.type = sequence.items.emplace_back(reader.tensor(item)).type;
  return sequence;
}

std::pair<std::string, Value> parse_value(ProtoReader& reader, const Mapping& file, const Declared& declared) {
  constexpr int no_field = 0;
  if (declared.is_optional) {
    pb::OptionalProto proto;
    parse_except(file.bytes(), no_field, proto);
    Value value = proto.has_tensor_value()     ? reader.tensor(proto.tensor_value())
                  : proto.has_sequence_value() ? read_sequence(reader, proto.sequence_value(), declared)
                                               : Value();
    value.is_optional = true;
    return {proto.name(), value};
  }
  if (!declared.is_sequence) return mapped_tensor(reader, file, file.bytes());
  pb::SequenceProto proto;
  parse_except(file.bytes(), no_field, proto);
  return {proto.name(), read_sequence(reader, proto, declared)};
}

template <typename Parse>
auto parse_file(const std::string& path, Parse parse) {
  const Mapping file = Mapping::of_file(path);
  ProtoReader reader(std::filesystem::absolute(path).parent_path());
  try {
    return parse(reader, file);
  } catch (const std::length_error& error) {
    throw Error(path + ": " + error.what());
  }
}

}  // namespace

Model read_model(const std::string& path) { return parse_file(path, parse_model); }

Value read_value(const std::string& path, const Declared& declared, std::string* name) {
  auto [own_name, value] =
      parse_file(path, [&](ProtoReader& reader, const Mapping& file) { return parse_value(reader, file, declared); });
  if (name != nullptr) *name = own_name;
  return value;
}

}  // namespace opdiff::onnx
