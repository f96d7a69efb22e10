#pragma once

#include "diagnose/onnx/backend.h"
#include "diagnose/onnx/piece_judge.h"

namespace opdiff::onnx {

// Narrows a fault of the judge's piece to the fewest nodes that show it and the fewest passes whose removal cures it.
Finding blame(PieceJudge judge, PieceFault fault, Backend& backend, const Declare& declare);

}  // namespace opdiff::onnx
