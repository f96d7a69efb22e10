#pragma once

#include <functional>

#include "graph/op_stream.h"

namespace opdiff {

struct Progress {
  std::string_view device;
  const RunInfo* run = nullptr;  // Null while a model loads.
  int step = 0;
  int64_t done = 0;   // Ops of the current graph.
  int64_t total = 0;  // 0 if unknown.
  int64_t faults = 0;
  std::string_view stage;  // After the run itself: "probing" or "sweeping".

  void advance(const OpStream::Event& event) {
    if (const auto* graph = std::get_if<GraphBegins>(&event)) {
      step = graph->step;
      done = 0;
      total = std::ssize(graph->identities);
    }
    done += std::holds_alternative<OpRan>(event);
  }
};

using ProgressListener = std::function<void(const Progress&)>;

}  // namespace opdiff
