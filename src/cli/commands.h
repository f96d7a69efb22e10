// Each command returns its exit status.
#pragma once

#include <optional>
#include <string>

#include "diagnose/check.h"
#include "diagnose/reproduce/reproducer.h"

namespace opdiff {

struct Options {
  CheckRequest request;
  ReproducerOptions reproducers;
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_file;
  std::optional<std::string> json;
  std::string trace;  // To be written.
  double timeout_seconds = 120;
  bool sweeps = false;
  double sweep_seconds = 60;
  bool verbose = false;
  std::string model_option;  // The first one given that only a model takes.
  std::string ggml_option;   // The first one that ONNX has no use for.
  std::string onnx_option;   // The first one that only ONNX has a use for.
};

int run_check(Options options);
int run_record(Options options);
int run_replay(Options options);
int run_show(const Subject& subject);
int run_devices(const Options& options);
int run_ops();

}  // namespace opdiff
