#pragma once

#include <chrono>

#include "diagnose/results.h"
#include "engines/onnxruntime/settings.h"

namespace opdiff {

struct ReproducerOptions {
  std::string folder = "out";
  std::chrono::milliseconds timeout{};
  bool may_use_devices = true;  // False for recorded values, which are judged with no device.
  bool anonymise = false;
  bool write_program = false;
  ort::Settings runtime;
};

// Writes a reproducer for each finding that has evidence. A failure to write one goes into its remark.
void write_reproducers(Results& results, const ReproducerOptions& options);

}  // namespace opdiff
