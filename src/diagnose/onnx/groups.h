// Which nodes the optimiser turns into one, so that they can be judged together from their own inputs.
#pragma once

#include <set>

#include "diagnose/onnx/backend.h"

namespace opdiff::onnx {

// The values that still exist once a graph is optimised. Reading them disturbs nothing.
struct Borders {
  std::map<std::string, std::string> makers;  // For each, the op that then makes it.

  // Empty if ONNX Runtime does not tell.
  static Borders of(const Piece& whole, ort::Engine& engine);
};

// Follows a run. Each value between borders carries the calls behind it, which are forgotten when it is.
class Grouper {
 public:
  explicit Grouper(const Borders& borders) : borders_(borders) {}

  struct Group {
    std::vector<Call> calls;  // In the order of the run. Empty if this call ends no group that is worth running.
    bool is_sound = true;     // Each of them was right alone.
  };

  // The group that ends with this call.
  Group add(Call& call, bool is_sound);

  bool is_border(const std::string& name) const { return borders_.makers.contains(name); }

 private:
  const Borders& borders_;
  int64_t calls_seen_ = 0;
};

// Declares a piece's inputs as much like the whole model's as can be told, since dynamic extents decide what is folded.
Declare declare_as_in(const Piece& whole);

}  // namespace opdiff::onnx
