#pragma once

#include <chrono>
#include <memory>
#include <set>

#include "diagnose/onnx/job.h"
#include "engines/job.h"

namespace opdiff {

// What to run, or to read, and how.
struct Subject {
  enum class Kind { model, recording, program };

  std::string path;                  // A model or a recording.
  std::vector<std::string> program;  // Or a command line.
  LlamaJob job;                      // For a model. Its file and device are set for each run.
  Filter filter;
  std::chrono::milliseconds timeout{};
  bool keeps_standard_output = true;  // Otherwise a program's goes to standard error.
  onnx::Job onnx;                     // For an ONNX model, or a trace of one.

  // These throw Error if the file cannot be read.
  Kind kind() const;
  std::vector<std::string> files() const;
  std::string name() const;

  // The arguments matter for a model only. Throws Stopped, or Error for bad input.
  std::unique_ptr<OpStream> open(const std::string& device, const std::set<std::string>& avoided = {}) const;
};

// The full names of the ops that have reference kernels.
std::set<std::string> known_ops();

}  // namespace opdiff
