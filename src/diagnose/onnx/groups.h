// Which nodes the optimiser turns into one, so that they can be judged together from their own inputs.
#pragma once

#include <set>

#include "diagnose/onnx/backend.h"

namespace opdiff::onnx {

// The name of a node that only copies a group's result. Several passes leave a graph's output alone.
constexpr std::string_view reader_name = "opdiff reader";

// The values that still exist once a graph is optimised. Reading them disturbs nothing.
struct Borders {
  std::map<std::string, std::string> makers;  // For each, the op that then makes it.
  std::set<std::string> outputs;              // Of the graph and of its bodies.

  // Empty if ONNX Runtime does not tell.
  static Borders of(const Piece& whole, ort::Engine& engine);
};

// Follows a run. Each value between borders carries the calls behind it, which are forgotten when it is.
class Grouper {
 public:
  Grouper(const Borders& borders, Declare declare) : borders_(borders), declare_(std::move(declare)) {}

  struct Group {
    Piece piece;
    std::vector<size_t> results;  // Which of the last call's outputs are the piece's.
    std::string ops;              // "Conv + Relu"
  };

  // The group that ends with this call, if one does that is worth running, and each of its calls was right alone.
  std::optional<Group> add(Call& call, bool is_right);

 private:
  bool is_border(const std::string& name) const { return borders_.makers.contains(name); }
  Group group_of(std::span<const Call> calls) const;

  const Borders& borders_;
  Declare declare_;
  int64_t calls_seen_ = 0;
};

// Declares a piece's inputs as much like the whole model's as can be told, since dynamic extents decide what is folded.
Declare declare_as_in(const Piece& whole);

}  // namespace opdiff::onnx
