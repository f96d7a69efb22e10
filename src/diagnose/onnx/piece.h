#pragma once

#include <functional>

#include "graph/onnx/walker.h"

namespace opdiff::onnx {

// A model or a part of one, with values for its inputs: something that can run.
struct Piece {
  std::shared_ptr<const Model> model;
  NamedValues inputs;
  std::string path;  // The file that holds the model, if one does.

  const Graph& graph() const { return model->graph; }
};

// Says how a piece declares one of its inputs.
using Declare = std::function<Declared(const std::string& name, const Value& value)>;

// One flat graph of calls that have run, in their order. What they read and none of them made is an input or an
// initialiser. The outputs are those of the nodes that nothing reads.
Piece piece_of(std::span<const Call> calls, const Declare& declare = Declared::of);

// Only the chosen nodes of the piece's main graph. `run` computes what they need from the others.
Piece part_of(const Piece& piece, const std::vector<bool>& is_chosen, const NodeRunner& run, const Declare& declare);

// The piece with these results given as inputs, and without the nodes that made them.
Piece with_results_given(const Piece& piece, const NamedValues& results);

std::vector<Value> run_piece(const Piece& piece, const NodeRunner& run);

// The calls of one run, with their results.
std::vector<Call> calls_of(const Piece& piece, const NodeRunner& run);

// Tells a model's initialisers from other values, wherever they are passed.
class Constants {
 public:
  explicit Constants(const Piece& piece);

  // Sets the call's `is_constant`.
  void mark(Call& call) const;

 private:
  std::vector<const std::byte*> sorted_starts_;
};

}  // namespace opdiff::onnx
