#include "reference/onnx/rule.h"

#include <algorithm>
#include <ranges>

namespace opdiff::onnx {
namespace {

template <typename T>
const T* checked(const Args& args, std::string_view attribute) {
  const T* value = args.call.node.find<T>(attribute);
  if (value == nullptr && args.has(attribute))
    throw NoReference("its attribute " + std::string(attribute) + " is of the wrong kind");
  return value;
}

}  // namespace

Result Result::unknown(std::string why) {
  Result result;
  result.doubt = std::move(why);
  return result;
}

const Value& Args::operator[](int input) const {
  if (!has(input) || !call.inputs[input].is_tensor())
    throw NoReference("its input " + std::to_string(input) + " is missing or is no tensor");
  return call.inputs[input];
}

double Args::scalar(int input) const {
  require_fit((*this)[input].size() == 1);
  return (*this)[input].values()[0];
}

int64_t Args::index(int input) const {
  require_fit((*this)[input].size() == 1);
  return (*this)[input].integers()[0];
}

int64_t Args::integer(std::string_view attribute) const {
  if (!has(attribute)) throw NoReference("it lacks the attribute " + std::string(attribute));
  return integer(attribute, 0);
}

int64_t Args::integer(std::string_view attribute, int64_t otherwise) const {
  const auto* value = checked<int64_t>(*this, attribute);
  return value != nullptr ? *value : otherwise;
}

double Args::real(std::string_view attribute, float otherwise) const {
  const auto* value = checked<double>(*this, attribute);
  return value != nullptr ? *value : otherwise;
}

std::string Args::text(std::string_view attribute, std::string_view otherwise) const {
  const auto* value = checked<std::string>(*this, attribute);
  return value != nullptr ? *value : std::string(otherwise);
}

Shape Args::integers(std::string_view attribute, Shape otherwise) const {
  const auto* value = checked<Shape>(*this, attribute);
  if (value == nullptr || value->empty()) return otherwise;
  return *value;
}

Shape Args::integers(std::string_view attribute, int input) const {
  return has(input) ? (*this)[input].integers() : integers(attribute);
}

const Type& Args::type(std::string_view attribute, const Type& otherwise) const {
  const int64_t number = integer(attribute, 0);
  const Type* named = number == 0 ? &otherwise : type_of_number(number);
  if (named == nullptr) throw NoReference("it makes strings or complex numbers, which opdiff does not support");
  return *named;
}

void Args::know_only(std::string_view attributes, int inputs) const {
  for (const auto& [name, value] : call.node.attributes) {
    const auto is_it = [&](auto word) { return std::string_view(word) == name; };
    if (std::ranges::none_of(attributes | std::views::split(' '), is_it))
      throw NoReference("its attribute " + name + " is not supported");
  }
  for (int input = inputs; input < count(); ++input) {
    if (has(input)) throw NoReference("its input " + std::to_string(input) + " is not supported");
  }
}

Value Args::claimed(size_t output, const Type& type, const Shape& shape) const {
  if (output >= call.outputs.size()) return {};
  const Value& value = call.outputs[output];
  return value.is_tensor() && value.type == &type && value.shape == shape ? value : Value();
}

int axis_of(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) throw NoReference("it names an axis that does not exist");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int64_t extent_of(const Shape& shape, int begin, int end) {
  end = std::min(end, static_cast<int>(shape.size()));
  require_fit(begin >= 0 && begin <= end);
  return count_of(std::span(shape).subspan(begin, end - begin));
}

bool is_integer(const Value& value) { return value.type->kind == Type::Kind::integer; }

bool is_half(const Type& type) { return &type == &types::f16 || &type == &types::bf16; }

NoReference unknown_mode(const std::string& mode) { return NoReference{"its mode " + mode + " is not supported"}; }

}  // namespace opdiff::onnx
