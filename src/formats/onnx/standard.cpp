#include "formats/onnx/standard.h"

#include <onnx/defs/schema.h>

#include <algorithm>

#include "formats/onnx/proto.h"
#include "graph/onnx/walker.h"

namespace opdiff::onnx {

std::optional<Graph> standard_body(const Node& node, std::span<const Value> inputs) {
  const pb::OpSchema* schema = pb::OpSchemaRegistry::Schema(node.op, node.opset, node.domain);
  if (schema == nullptr) return std::nullopt;
  pb::FunctionProto proto;
  if (schema->HasContextDependentFunction()) {
    pb::NodeProto caller;
    fill(caller, node);
    std::vector<pb::TypeProto> types(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]) fill(types[i], Declared::of("", inputs[i]));
    }
    try {
      schema->Verify(caller);
      if (!schema->BuildContextDependentFunction(pb::FunctionBodyBuildContextImpl(caller, types), proto))
        return std::nullopt;
    } catch (const std::exception&) {
      return std::nullopt;
    }
  } else if (const pb::FunctionProto* fixed = schema->GetFunction()) {
    proto = *fixed;
  } else {
    return std::nullopt;
  }
  ProtoReader reader;
  Function function = reader.function(proto, {{"", schema->since_version()}});
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.has_type()) function.defaults[name] = reader.attribute(attribute.default_value, {});
  }
  return instantiate(function, node);
}

std::vector<std::string> ops_with_standard_bodies() {
  std::vector<std::string> names;
  for (const pb::OpSchema& schema : pb::OpSchemaRegistry::get_all_schemas()) {
    if (schema.HasFunction() || schema.HasContextDependentFunction())
      names.push_back(schema.domain().empty() ? schema.Name() : schema.domain() + "." + schema.Name());
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace opdiff::onnx
