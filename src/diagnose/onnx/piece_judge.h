// Tells the optimiser's faults from its honest changes of rounding.
//
// Each node of the piece was right alone, so the result of running them one by one is a right one. How far another
// right result may lie from it is measured: the reference runs the piece with every node as far off as its budget
// allows.
#pragma once

#include "diagnose/onnx/piece.h"
#include "diagnose/results.h"
#include "engines/onnxruntime/engine.h"
#include "judge/onnx/node_judge.h"

namespace opdiff::onnx {

struct PieceFault {
  FaultKind kind = FaultKind::fusion;
  std::string look;      // For a stop.
  NodeJudgement values;  // Otherwise. `output` counts among the piece's.
};

class PieceJudge {
 public:
  // `alone` are the piece's outputs when its nodes run one by one.
  PieceJudge(Piece piece, const std::vector<Value>& alone);

  const Piece& piece() const { return piece_; }

  // Empty if the outcome is right. Throws NoReference if that cannot be told.
  std::optional<PieceFault> judge(const ort::Outcome& together);

 private:
  bool measure_once_more();
  bool is_plainly_near(const Value& value, const Value& alone) const;
  std::vector<double> tolerances(size_t tensor) const;
  NodeJudgement compare(size_t tensor, const Value& value) const;

  Piece piece_;
  std::vector<Value> alone_;  // With the items of a sequence in its place.
  std::vector<int> output_of_;
  bool has_product_ = false;
  bool has_narrow_weights_ = false;
  bool has_narrow_reals_ = false;

  std::vector<std::vector<double>> effects_;  // For each tensor and element, the furthest that rounding has moved it.
  int runs_ = 0;
  std::string unstable_;  // Why some runs gave no such values.
  int stable_runs_ = 0;
};

}  // namespace opdiff::onnx
