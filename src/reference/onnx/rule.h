// What ties an ONNX op to the reference kernels. A rule gives each output's type and shape, and either its exact value
// or Work. It throws NoReference, or a std::logic_error from a checked access, for a node that makes no sense.
#pragma once

#include "graph/onnx/call.h"
#include "reference/arithmetic.h"
#include "reference/shapes.h"

namespace opdiff::onnx {

struct Result {
  Result() = default;
  // Copies, integers and booleans, which are compared bit for bit.
  Result(Value exact) : value(std::move(exact)) {}
  Result(const Type& type, Shape shape, Work bounded) : value{&type, std::move(shape)}, work(std::move(bounded)) {}

  Value value;  // It has no data if there is Work.
  Work work;
  bool is_pointwise = false;  // IEEE 754 then also says what becomes of an infinity.
  std::string fault;          // What the rule itself has found wrong with the backend's output.
  std::string doubt;          // Why a backend that differs may still be right.

  // The rule leaves this output open.
  static Result unknown(std::string why);
};
using Results = std::vector<Result>;

// A call, as a rule reads it.
struct Args {
  const Call& call;
  Arithmetic arithmetic = Arithmetic::float32;
  bool needs_budget = true;

  const std::string& op() const { return call.node.op; }
  int opset() const { return call.node.opset; }
  int count() const { return static_cast<int>(call.inputs.size()); }

  bool has(int input) const { return input < count() && call.inputs[input]; }
  // Throws unless it is a tensor.
  const Value& operator[](int input) const;
  // Nothing if it is left out.
  Value optional(int input) const { return has(input) ? (*this)[input] : Value(); }
  // The only element of an input.
  double scalar(int input) const;
  int64_t index(int input) const;

  bool has(std::string_view attribute) const { return call.node.attributes.contains(attribute); }
  int64_t integer(std::string_view attribute) const;
  int64_t integer(std::string_view attribute, int64_t otherwise) const;
  bool flag(std::string_view attribute, bool otherwise = false) const { return integer(attribute, otherwise) != 0; }
  double real(std::string_view attribute, float otherwise) const;
  std::string text(std::string_view attribute, std::string_view otherwise) const;
  Shape integers(std::string_view attribute, Shape otherwise = {}) const;
  // Many attributes became inputs in later opsets.
  Shape integers(std::string_view attribute, int input) const;
  const Type& type(std::string_view attribute, const Type& otherwise) const;
  // For ops that gain attributes and inputs without a new version. `attributes` is separated by spaces.
  void know_only(std::string_view attributes, int inputs) const;

  bool wants(size_t output) const { return output < call.node.outputs.size() && !call.node.outputs[output].empty(); }
  // What the backend gave, if it has this type and shape. It settles ties, and what the standard leaves open.
  Value claimed(size_t output, const Type& type, const Shape& shape) const;
};

// An axis in [-rank, rank), counted from the front.
int axis_of(int64_t axis, int rank);
// The number of elements in dimensions [begin, end).
int64_t extent_of(const Shape& shape, int begin, int end = most_dimensions);
bool is_integer(const Value& value);
bool is_half(const Type& type);
NoReference unknown_mode(const std::string& mode);

struct NodeRule {
  std::string_view ops;             // Separated by spaces. Those of com.microsoft start with "ms.".
  std::vector<Arithmetic> allowed;  // Tightest first.
  Results (*plan)(const Args&);
};
using NodeRules = std::vector<NodeRule>;

}  // namespace opdiff::onnx
