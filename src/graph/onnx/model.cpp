#include "graph/onnx/model.h"

#include <algorithm>
#include <set>

namespace opdiff::onnx {
namespace {

using namespace types;
constexpr auto by_number =
    std::to_array<const Type*>({nullptr,     &f32,    &u8,         &i8,  &u16, &i16,    &i32,    &i64,  nullptr,
                                &boolean,    &f16,    &f64,        &u32, &u64, nullptr, nullptr, &bf16, &f8e4m3,
                                &f8e4m3fnuz, &f8e5m2, &f8e5m2fnuz, &u4,  &i4,  &f4e2m1, &f8e8m0, &u2,   &i2});

std::vector<std::string> taken_from_outside(const Graph& graph) {
  std::set<std::string> own;
  for (const Declared& input : graph.inputs) own.insert(input.name);
  std::vector<std::string> taken;
  const auto read = [&](const std::string& name) {
    if (!graph.initialisers.contains(name) && own.insert(name).second) taken.push_back(name);
  };
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(node.reads(), read);
    own.insert_range(node.outputs);
  }
  for (const Declared& output : graph.outputs) read(output.name);
  return taken;
}

}  // namespace

const Type* type_of_number(int64_t number) {
  return number >= 0 && number < std::ssize(by_number) ? by_number[number] : nullptr;
}

int number_of_type(const Type& type) {
  return static_cast<int>((std::ranges::find(by_number, &type) - by_number.begin()) % std::ssize(by_number));
}

Declared Declared::of(std::string name, const Value& value) {
  Declared declared{std::move(name), value.type, std::nullopt, value.is_sequence, value.is_optional};
  if (value.is_tensor()) declared.shape.emplace();
  for (const int64_t extent : value.shape) declared.shape->push_back({extent});
  return declared;
}

const std::string& Node::label() const {
  const auto named = std::ranges::find_if(outputs, [](const std::string& output) { return !output.empty(); });
  return name.empty() && named != outputs.end() ? *named : name;
}

std::vector<std::string> Node::reads() const {
  std::vector<std::string> names = inputs;
  for (const auto& [key, attribute] : attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&attribute))
      names.append_range(taken_from_outside(**graph));
  }
  std::set<std::string> seen{""};
  std::erase_if(names, [&](const std::string& read) { return !seen.insert(read).second; });
  return names;
}

}  // namespace opdiff::onnx
