#pragma once

#include <cstdint>
#include <vector>

#include "engines/onnxruntime/settings.h"

namespace opdiff::onnx {

// How to run an ONNX model, in the words of the command line.
struct Job {
  std::string samples;              // An .npz, a folder of inputs, or a folder of samples.
  std::vector<std::string> inputs;  // "NAME=FILE"
  std::vector<std::string> shapes;  // "INPUT=1x3x224x224" or "DIMENSION=128"
  uint32_t seed = 0;
  ort::Settings runtime;
  bool keeps_only_outputs = false;
};

}  // namespace opdiff::onnx
