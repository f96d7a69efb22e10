// Between protobuf's messages and our structures. Its headers are slow, so only this folder includes this one.
#pragma once

#include <onnx/onnx_pb.h>

#include "base/mapping.h"
#include "graph/onnx/model.h"

namespace opdiff::onnx {

namespace pb = ::onnx;

// Throws std::length_error with the cause, to which its user adds the file.
class ProtoReader {
 public:
  // `folder` holds the external data.
  explicit ProtoReader(std::string folder = "") : folder_(std::move(folder)) {}

  // `raw` stands for the message's raw_data, and lies in `file`.
  Value tensor(const pb::TensorProto& proto, const Mapping* file = nullptr, std::span<const std::byte> raw = {});
  Graph graph(const pb::GraphProto& proto, const Opsets& opsets);
  Function function(const pb::FunctionProto& proto, Opsets opsets);
  Attribute attribute(const pb::AttributeProto& proto, const Opsets& opsets);
  std::vector<std::string> external_paths() const;

 private:
  Node node(const pb::NodeProto& proto, const Opsets& opsets);
  Value external_tensor(const pb::TensorProto& proto, const Type& type, const Shape& shape);

  std::string folder_;
  std::map<std::string, Mapping> external_files_;
};

void read_opsets(const google::protobuf::RepeatedPtrField<pb::OperatorSetIdProto>& imports, Opsets& opsets);

void fill(pb::NodeProto& proto, const Node& node);
void fill(pb::TypeProto& proto, const Declared& declared);

}  // namespace opdiff::onnx
