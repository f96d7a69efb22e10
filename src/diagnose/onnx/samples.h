#pragma once

#include "diagnose/onnx/job.h"
#include "graph/onnx/model.h"

namespace opdiff::onnx {

// The inputs of each run of a model. Calls throw Error, naming the file, the input and what does not fit.
class Samples {
 public:
  // Checks every sample, and keeps none in memory. `graph` must outlive it.
  Samples(const Graph& graph, Job job);

  int size() const { return static_cast<int>(paths_.size()); }
  NamedValues read(int index) const;
  // "random inputs, seed 0: ..." or "3 samples from data"
  const std::string& description() const { return description_; }

 private:
  const Graph& graph_;
  Job job_;
  std::vector<std::string> paths_;  // One, and empty, if there is no file or folder of samples.
  std::string description_;
};

// Whatever the job's options might read.
std::vector<std::string> input_files(const Job& job);

}  // namespace opdiff::onnx
