#pragma once

#include "graph/onnx/model.h"

namespace opdiff::onnx {

// "input_ids" i64[batch,sequence]
std::string describe(const Declared& declared);

// The inputs that have no initialiser, and so need a value.
std::vector<Declared> required_inputs(const Graph& graph);

// Throws Error, listing the inputs that exist. `source` is the file or option that gave the name.
const Declared& input_named(const Graph& graph, std::string_view name, const std::string& source);

// The extents of one sample's dynamic dimensions. Dimensions of one name are equal in all inputs.
class InputShapes {
 public:
  // `options` are those of --shape.
  InputShapes(const Graph& graph, const std::vector<std::string>& options);

  // Throws Error, naming the source, the input and the axis, unless the shape fits all that is known so far.
  void settle(const Declared& input, const Shape& shape, const std::string& source);
  // With a default for what is still open.
  Shape choose(const Declared& input);
  // For numbers from a text file, whose own shape is only a hint.
  Shape arrange(const Declared& input, const Shape& hint, const std::string& source) const;

 private:
  struct Extent {
    int64_t value = 0;
    std::string source;
  };

  // Negative where it is open.
  std::optional<Shape> known(const Declared& input) const;

  std::map<std::string, Extent> by_dimension_;
  std::map<std::string, Shape> by_input_;
};

}  // namespace opdiff::onnx
