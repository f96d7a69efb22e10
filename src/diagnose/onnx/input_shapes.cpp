#include "diagnose/onnx/input_shapes.h"

#include <algorithm>
#include <charconv>
#include <format>

#include "base/error.h"
#include "base/text.h"

namespace opdiff::onnx {
namespace {

// Long enough for the kernels that backends keep for batches, and for five strides of 2.
constexpr int64_t default_extent = 32;

Shape parse_extents(std::string_view text, const std::string& option) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  Shape shape;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find_first_of("x,"));
    const auto [end, error] = std::from_chars(word.begin(), word.end(), shape.emplace_back());
    if (error != std::errc() || end != word.end() || shape.back() < 0)
      throw Error(option + ": write INPUT=1x3x224x224, or DIMENSION=128");
    text.remove_prefix(std::min(word.size() + 1, text.size()));
  }
  return shape;
}

// Converters write "?" and the like for any dimension that is dynamic.
bool is_shared(const std::string& dimension) {
  return dimension != "None" && std::ranges::any_of(dimension, [](unsigned char c) { return std::isalpha(c) != 0; });
}

bool has_dimension(const Declared& input, const std::string& name) {
  return input.shape && std::ranges::contains(*input.shape, name, &Dimension::name);
}

}  // namespace

std::string describe(const Declared& declared) {
  std::vector<std::string> extents;
  for (const Dimension& d : declared.shape.value_or({{-1, "..."}}))
    extents.push_back(d.extent >= 0 ? std::to_string(d.extent) : d.name.empty() ? "?" : d.name);
  return std::format("\"{}\" {}{}{}[{}]", declared.name, declared.is_optional ? "optional " : "",
                     declared.is_sequence ? "sequence of " : "", declared.type != nullptr ? declared.type->name : "?",
                     joined(extents, ","));
}

std::vector<Declared> required_inputs(const Graph& graph) {
  std::vector<Declared> inputs = graph.inputs;
  std::erase_if(inputs, [&](const Declared& input) { return graph.initialisers.contains(input.name); });
  return inputs;
}

const Declared& input_named(const Graph& graph, std::string_view name, const std::string& source) {
  const auto found = std::ranges::find(graph.inputs, name, &Declared::name);
  if (found != graph.inputs.end()) return *found;
  std::vector<std::string> known;
  for (const Declared& input : required_inputs(graph)) known.push_back(describe(input));
  throw Error(std::format("{}: the model has no input \"{}\"; it takes {}", source, name,
                          known.empty() ? "none" : joined(known, ", ")));
}

InputShapes::InputShapes(const Graph& graph, const std::vector<std::string>& options) {
  for (const std::string& text : options) {
    const std::string option = "--shape " + text;
    const size_t equals = text.rfind('=');
    const Shape shape = parse_extents(equals == std::string::npos ? "=" : text.substr(equals + 1), option);
    const std::string name = text.substr(0, equals);
    const auto has_it = [&](const Declared& input) { return has_dimension(input, name); };
    if (shape.size() != 1 || name.empty() || std::ranges::none_of(graph.inputs, has_it)) {
      settle(input_named(graph, name, option), shape, option);
    } else if (const Extent& set = by_dimension_.try_emplace(name, shape[0], option).first->second;
               set.value != shape[0]) {
      throw Error(std::format("{}: contradicts {}", option, set.source));
    }
  }
}

void InputShapes::settle(const Declared& input, const Shape& shape, const std::string& source) {
  const auto misfit = [&](const std::string& cause) {
    return Error(
        std::format("{}: {} does not fit the input {}: {}", source, opdiff::describe(shape), describe(input), cause));
  };
  if (input.shape && input.shape->size() != shape.size())
    throw misfit(std::format("its rank is {}, and must be {}", shape.size(), input.shape->size()));
  for (size_t axis = 0; input.shape && axis < shape.size(); ++axis) {
    const Dimension& dimension = (*input.shape)[axis];
    Extent wanted{dimension.extent < 0 ? shape[axis] : dimension.extent};
    if (dimension.extent < 0 && is_shared(dimension.name))
      wanted = by_dimension_.try_emplace(dimension.name, shape[axis], source).first->second;
    if (shape[axis] == wanted.value) continue;
    throw misfit(
        std::format("axis {} is {}, and must be {}{}", axis, shape[axis], wanted.value,
                    wanted.source.empty() ? "" : std::format(", as {} is in {}", dimension.name, wanted.source)));
  }
  if (const Shape& set = by_input_.try_emplace(input.name, shape).first->second; set != shape)
    throw misfit("--shape makes it " + opdiff::describe(set));
}

std::optional<Shape> InputShapes::known(const Declared& input) const {
  if (by_input_.contains(input.name)) return by_input_.at(input.name);
  if (!input.shape) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : *input.shape) {
    const auto set = by_dimension_.find(dimension.name);
    shape.push_back(dimension.extent >= 0 || set == by_dimension_.end() ? dimension.extent : set->second.value);
  }
  return shape;
}

Shape InputShapes::choose(const Declared& input) {
  std::optional<Shape> shape = known(input);
  if (!shape) throw Error(std::format("the model gives the input \"{}\" no shape; set it with --shape", input.name));
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    if ((*shape)[axis] >= 0) continue;
    const std::string& name = (*input.shape)[axis].name;
    const int64_t extent = (axis == 0 && shape->size() > 1) || name.contains("batch") ? 1 : default_extent;
    (*shape)[axis] = is_shared(name) ? by_dimension_.try_emplace(name, extent).first->second.value : extent;
  }
  return *shape;
}

Shape InputShapes::arrange(const Declared& input, const Shape& hint, const std::string& source) const {
  const std::optional<Shape> wanted = known(input);
  if (!wanted) return hint;
  Shape shape = *wanted;
  const int64_t count = count_of(hint);
  const auto is_open = [](int64_t extent) { return extent < 0; };
  if (shape.size() == 2 && std::ranges::all_of(shape, is_open)) return hint.size() == 2 ? hint : Shape{1, count};
  int64_t fixed = 1;
  for (const int64_t extent : shape) fixed *= is_open(extent) ? 1 : extent;
  const auto open = std::ranges::count_if(shape, is_open);
  const bool lines_are_rows = hint.size() == 1 || (shape.size() > 1 && shape.back() == hint.back());
  const std::string numbers = std::format("{}: {} for the input {}", source, counted(count, "number"), describe(input));
  if (open == 0 ? fixed != count : fixed == 0 || count % fixed != 0)
    throw Error(std::format("{}, which takes {}{}", numbers, open == 0 ? "" : "a multiple of ", fixed));
  if (open > 0 && fixed != count && (open > 1 || !lines_are_rows))
    throw Error(numbers + " could be arranged in several ways; choose one with --shape");
  if (shape.size() == 2 && hint.size() == 2 && shape[0] == hint[1] && shape[1] == hint[0] && hint[0] != hint[1])
    throw Error(std::format("{} come as {} lines of {}, which may be its transpose", numbers, hint[0], hint[1]));
  std::ranges::replace_if(shape, is_open, count / std::max<int64_t>(fixed, 1));
  return shape;
}

}  // namespace opdiff::onnx
