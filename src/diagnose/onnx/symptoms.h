// Findings about ONNX nodes.
#pragma once

#include "diagnose/onnx/piece_judge.h"

namespace opdiff::onnx {

// For a node that is wrong or unrepresentable.
Finding describe_node_fault(const Op& op, const NodeJudgement& judgement);

// `alone` are the piece's calls when they run one by one.
Finding describe_piece_fault(const Piece& piece, std::span<const Call> alone, const PieceFault& fault,
                             const std::string& backend);

// Makes the piece and its calls the finding's evidence.
void attach(Finding& finding, const Piece& piece, std::span<const Call> alone);

}  // namespace opdiff::onnx
