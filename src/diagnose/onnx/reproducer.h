#pragma once

#include "diagnose/reproduce/reproducer.h"

namespace opdiff::onnx {

// Writes STEM.trace, and STEM/model.onnx with test data in ONNX's layout. Confirms both by running them.
Reproducer write_reproducer(const Finding& finding, RunInfo info, const std::string& stem,
                            const ReproducerOptions& options);

}  // namespace opdiff::onnx
