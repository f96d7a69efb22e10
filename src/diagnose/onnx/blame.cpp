#include "diagnose/onnx/blame.h"

#include "diagnose/onnx/op_kinds.h"
#include "diagnose/onnx/symptoms.h"

namespace opdiff::onnx {
namespace {

using Clock = std::chrono::steady_clock;
using Passes = std::vector<std::string>;

constexpr auto time_to_reduce = std::chrono::seconds(60);

// Passes that prepare the ground for others. Switching one off hides another's bug, so they are cleared first.
const Passes enablers{
    "Level1_RuleBasedTransformer",    "Level2_RuleBasedTransformer", "ConstantFolding",   "ConstantSharing",
    "CommonSubexpressionElimination", "EnsureUniqueDQForNodeUnit",   "EliminateIdentity", "QDQS8ToU8Transformer"};

// The log names only the transformer that runs these. One that is missing here is blamed under that name.
const Passes rewrite_rules{"EliminateSlice",
                           "UnsqueezeElimination",
                           "EliminateDropout",
                           "ExpandElimination",
                           "CastElimination",
                           "CastChainElimination",
                           "PreShapeNodeElimination",
                           "NoopElimination",
                           "DivMulFusion",
                           "FuseReluClip",
                           "GemmSumFusion",
                           "GemmTransposeFusion",
                           "NotWhereFusion",
                           "ConvAddFusion",
                           "ConvMulFusion",
                           "ConvBNFusion",
                           "Pad_Fusion",
                           "MatMul_BatchNormalization_Fusion",
                           "LabelEncoderFusion",
                           "ClipQuantRewrite",
                           "ReluQuantRewrite"};

// In the order in which they are cleared of blame. The library lists its transformers for any model.
Passes all_passes(Backend& backend) {
  const Call call{{"Relu", "", "", 13, {"x"}, {"y"}}, {Value::of(types::f32, {}, std::array{0.0})}};
  Passes passes = enablers;
  passes.append_range(rewrite_rules);
  for (std::string& name : backend.run_together(piece_of({&call, 1}), {backend.level(), {}, true}).passes) {
    if (!std::ranges::contains(passes, name)) passes.push_back(std::move(name));
  }
  return passes;
}

Passes without(Passes passes, std::span<const std::string> removed) {
  std::erase_if(passes, [&](const std::string& name) { return std::ranges::contains(removed, name); });
  return passes;
}

class Search {
 public:
  Search(PieceJudge judge, PieceFault fault, Backend& backend, const Declare& declare)
      : judge_(std::move(judge)), fault_(std::move(fault)), backend_(backend), declare_(declare) {}

  Finding finding() {
    // Loading a whole model for each choice of passes would take long.
    constexpr size_t few_nodes = 32;
    reduce_to(few_nodes);
    find_cure();
    reduce_to(1);
    const Piece& piece = judge_.piece();
    Finding finding =
        describe_piece_fault(piece, calls_of(piece, backend_.one_by_one()), fault_, backend_.info().device.name);
    finding.cure = {cure_, cure_.empty() && !is_right(judge_, {ort::Level::none})};
    return finding;
  }

 private:
  bool is_right(PieceJudge& judge, const ort::Tuning& tuning) try {
    return !judge.judge(backend_.run_together(judge.piece(), tuning));
  } catch (const NoReference&) {
    return false;
  }

  bool cures(PieceJudge& judge, const Passes& disabled) { return is_right(judge, {backend_.level(), disabled}); }

  void find_cure() {
    const Passes all = all_passes(backend_);
    if (cures(judge_, all)) clear_of_blame(cure_ = all);
  }

  // Switches as many of these on again as leave it cured.
  void clear_of_blame(const Passes suspects) {  // NOLINT(performance-unnecessary-value-param): cure_ changes.
    if (Passes rest = without(cure_, suspects); !rest.empty() && cures(judge_, rest)) {
      cure_ = std::move(rest);
    } else if (suspects.size() > 1) {
      const auto middle = suspects.begin() + std::ssize(suspects) / 2;
      clear_of_blame({suspects.begin(), middle});
      clear_of_blame({middle, suspects.end()});
    }
  }

  // Fewer nodes may show another bug, which other passes cure.
  bool has_same_cure(PieceJudge& judge) {
    const auto is_spare = [&](const std::string& pass) {
      return cure_.size() > 1 && cures(judge, without(cure_, {&pass, 1}));
    };
    return cure_.empty() || (cures(judge, cure_) && std::ranges::none_of(cure_, is_spare));
  }

  bool try_without(int64_t begin, int64_t end) try {
    std::vector<bool> is_chosen(node_count(), true);
    std::fill(is_chosen.begin() + begin, is_chosen.begin() + end, false);
    const NodeRunner alone = backend_.one_by_one();
    const Piece part = part_of(judge_.piece(), is_chosen, alone, declare_);
    PieceJudge judge(part, run_piece(part, alone));
    std::optional<PieceFault> fault = judge.judge(backend_.run_together(part));
    // A wrong shape makes a later node fail, and is the nearer cause.
    const bool is_alike = fault && (fault->kind == fault_.kind ||
                                    (fault_.kind == FaultKind::crash && fault->kind == FaultKind::wrong_shape));
    // An error that needs no optimiser may be one of cutting the piece out.
    if (!is_alike ||
        (fault->kind == FaultKind::crash && !is_right(judge, {ort::Level::none}) && fault->look != fault_.look) ||
        !has_same_cure(judge))
      return false;
    judge_ = std::move(judge);
    fault_ = std::move(*fault);
    return true;
  } catch (const NoReference&) {
    return false;
  }

  int64_t node_count() const { return std::ssize(judge_.piece().graph().nodes); }

  // Drops ever shorter stretches of nodes, from the end.
  void reduce_to(int64_t enough) {
    const Clock::time_point deadline = Clock::now() + time_to_reduce;
    for (int64_t length = node_count() / 2; length > 0 && node_count() > enough;) {
      bool has_dropped = false;
      for (int64_t end = node_count(); end > 0 && node_count() > enough; end -= length) {
        if (Clock::now() > deadline) return;
        const int64_t begin = std::max<int64_t>(end - length, 0);
        has_dropped |= end - begin < node_count() && try_without(begin, end);
      }
      if (length > 1 || !has_dropped) length = std::min(length, node_count()) / 2;
      if (length == 0 && has_dropped) length = 1;
    }
  }

  PieceJudge judge_;
  PieceFault fault_;
  Backend& backend_;
  const Declare& declare_;
  Passes cure_;
};

}  // namespace

Finding blame(PieceJudge judge, PieceFault fault, Backend& backend, const Declare& declare) {
  return Search(std::move(judge), std::move(fault), backend, declare).finding();
}

}  // namespace opdiff::onnx
