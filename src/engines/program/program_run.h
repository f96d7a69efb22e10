// Watches any program that links ggml.
//
// preload/ is a library that takes the names of ggml's functions in each of the program's processes. It loads the one
// in guest/, which runs graphs under a Capture. link.h tells how that reaches the code here, in opdiff's own process.
#pragma once

#include <chrono>
#include <memory>

#include "engines/job.h"

namespace opdiff {

struct ProgramRequest {
  std::vector<std::string> command;
  Filter filter;  // The steps that it leaves out run unwatched. The caller applies the rest.
  std::set<std::string> known_ops;
  std::chrono::milliseconds timeout{};  // For one op.
  bool keeps_standard_output = true;    // Otherwise it goes to standard error.
};

// Returns once the program computes its first graph, or has ended. Throws Error if it cannot be started, or if its
// ggml cannot be read.
std::unique_ptr<OpStream> run_program(const ProgramRequest& request);

}  // namespace opdiff
