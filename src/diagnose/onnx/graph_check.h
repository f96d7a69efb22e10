// Judges a graph as it really runs, beside the walk that judges its nodes one by one.
//
// Each group of nodes that the optimiser merges runs optimised, from the walk's values, and the walk goes on from the
// result once that is found right. So errors cannot pile up, a fault cannot fade on its way to the outputs, and the
// walk ends at or very near what the whole model gives, which is judged last.
#pragma once

#include "diagnose/onnx/groups.h"
#include "diagnose/onnx/piece_judge.h"
#include "diagnose/onnx/streams.h"

namespace opdiff::onnx {

// It reports to the last of the results' runs.
class GraphCheck final : public Watcher {
 public:
  GraphCheck(Backend& backend, Results& results, bool runs_optimised, bool is_second_look)
      : backend_(backend),
        results_(results),
        runs_optimised_(runs_optimised && backend.has_optimiser()),
        is_second_look_(is_second_look) {}

  void begin(const Piece& piece, int step) override;
  void follow(Call& call) override;
  void end(const std::vector<Value>& outputs) override;
  void stopped(const Op& op, const Stopped& stop) override;

 private:
  DeviceRun& run() { return results_.runs.back(); }
  void require_loadable();
  void check_group(const Grouper::Group& group, Call& last);
  void look_for_lost_tail(const Call& call);
  void add(Finding finding);
  void watch_overflow(const Call& call);
  void excuse_unused_overflow(const std::vector<Value>& outputs);
  void judge_whole(const Piece& whole, const std::vector<Value>& outputs);

  Backend& backend_;
  Results& results_;
  bool runs_optimised_;
  bool is_second_look_;
  Borders borders_;
  std::optional<Grouper> grouper_;
  std::map<std::string, Finding> blamed_;  // By the ops of the group. Layers repeat, and blame takes many runs.
  std::set<std::string> poles_;

  // Of the current step.
  Piece whole_;
  int step_ = 0;
  std::chrono::steady_clock::time_point walk_start_;
  Declare declare_;
  std::optional<ort::Outcome> together_;
  NamedValues draws_;

  std::set<int> unsound_;  // The nodes of the main graph whose results are no measure for the whole model's.
  int top_node_ = 0;
  size_t earlier_findings_ = 0;
  bool is_overflow_used_ = false;
  int64_t right_ops_ = 0;
};

}  // namespace opdiff::onnx
