// The float64 result of several ops that a backend ran as one, and how far from it their honest errors can lead.
//
// A result that can be seen is judged, and then taken as it is. One that cannot has only a reference value and a
// budget. That budget is carried through each later op by moving the op's input by as much, and seeing what follows.
#pragma once

#include <map>

#include "graph/op.h"
#include "reference/rule.h"

namespace opdiff {

// For each element, in flat order, as in Expected.
struct Spread {
  std::vector<double> value, slack, noise;
  double gain_allowance = 0;
};

struct ChainLink {
  const Op* op;  // As it ran alone.
  const Rule* rule;
  Arithmetic arithmetic;
  Tensor fused;               // Its result when the ops ran together. Absent if none of it can be seen.
  std::vector<bool> visible;  // By element.
};

class Chain {
 public:
  explicit Chain(std::vector<ChainLink> links) : links_(std::move(links)) {}

  // Throws NoReference.
  const Spread& expected(int index);

 private:
  enum class Push { none, up, down, outward, random };
  struct Move {
    Push push = Push::none;
    std::vector<double> Spread::* budget = &Spread::slack;
  };

  bool is_whole(int index) const;
  std::vector<int> makers(int index, int input) const;
  std::vector<std::byte> result_bytes(int maker, Move move);
  std::vector<std::byte> input_bytes(int index, int input, Move move);
  void carry(const Op& op, int index, int input, std::vector<double> Spread::* budget, Spread& spread);

  std::vector<ChainLink> links_;
  std::map<int, Spread> known_;
  uint64_t pushes_ = 0;
};

}  // namespace opdiff
