// An ONNX model as plain structures, so that only src/formats/onnx needs protobuf.
#pragma once

#include <map>
#include <optional>
#include <variant>

#include "tensor/value.h"

namespace opdiff::onnx {

// Null for a type that opdiff lacks, such as strings. The numbers are those of TensorProto.
const Type* type_of_number(int64_t number);
int number_of_type(const Type& type);

struct Dimension {
  int64_t extent = -1;  // Negative if it is dynamic.
  std::string name;     // Of a dynamic one. May be empty.
};

// What a graph says about one of its inputs or outputs.
struct Declared {
  std::string name;
  const Type* type = nullptr;                   // Null if it does not say.
  std::optional<std::vector<Dimension>> shape;  // Empty if even the rank is unknown.
  bool is_sequence = false;
  bool is_optional = false;

  // Exactly this value's type and shape.
  static Declared of(std::string name, const Value& value);
};

struct Graph;

// In a function's body: the value of the calling node's attribute `name`. `kind` is an AttributeProto.AttributeType.
struct AttributeReference {
  std::string name;
  int kind = 0;
};

using Attribute =
    std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>, std::vector<std::string>,
                 Value, std::shared_ptr<const Graph>, Declared, AttributeReference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Node {
  std::string op;      // "Conv"
  std::string domain;  // Empty for the standard's.
  std::string name;
  int opset = 0;                    // The version of its domain.
  std::vector<std::string> inputs;  // An empty name stands for one that is left out.
  std::vector<std::string> outputs;
  Attributes attributes;
  std::string overload;  // Tells functions of one name apart.

  // Null if the attribute is absent or of another type.
  template <typename T>
  const T* find(std::string_view attribute) const {
    const auto found = attributes.find(attribute);
    return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
  }
  // Its name, or else that of its first output.
  const std::string& label() const;
  // Its inputs, and what its subgraphs take from outside. Each name comes once.
  std::vector<std::string> reads() const;
};

using NamedValues = std::map<std::string, Value, std::less<>>;

struct Graph {
  std::string name;
  std::vector<Node> nodes;       // In an order in which they can run.
  std::vector<Declared> inputs;  // One that has an initialiser may be left out.
  std::vector<Declared> outputs;
  NamedValues initialisers;
};

using Opsets = std::map<std::string, int>;  // By domain.

struct Function {
  std::string name, domain, overload;
  Graph body;
  std::vector<std::string> parameters;  // Its attributes that have no default.
  Attributes defaults;
  Opsets opsets;
};

struct Model {
  int64_t ir_version = 10;
  std::string producer;
  Opsets opsets;
  Graph graph;
  std::vector<Function> functions;
  std::vector<std::string> data_files;  // The paths of its external data.
};

}  // namespace opdiff::onnx
