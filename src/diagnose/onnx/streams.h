// The runs of an ONNX model or trace, as streams of ops.
#pragma once

#include "diagnose/onnx/backend.h"

namespace opdiff::onnx {

// Gives what to run in each step, and nothing after the last.
using Steps = std::function<std::optional<Piece>(int step)>;

// Is told of a run's progress, between its events.
class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void begin(const Piece& /*piece*/, int /*step*/) {}
  // After the stream's user has seen the call. What this leaves in its outputs is what later nodes read.
  virtual void follow(Call& /*call*/) {}
  virtual void end(const std::vector<Value>& /*outputs*/) {}
  // With a watcher, a run goes on from the reference's result. Without one, the stream throws Stopped.
  virtual void stopped(const Op& op, const Stopped& stop) = 0;
};

// Runs each node by itself, on the results of those before it. The watcher must outlive the stream.
std::unique_ptr<OpStream> walk(Steps steps, std::shared_ptr<Backend> backend, const std::string& subject,
                               Watcher* watcher = nullptr);

// Runs each of a recording's nodes on its recorded inputs.
std::unique_ptr<OpStream> run_again(std::unique_ptr<OpStream> recording, std::shared_ptr<Backend> backend,
                                    Watcher& watcher);

// Runs the whole graph at once, and gives only the nodes that make its outputs, without their inputs.
std::unique_ptr<OpStream> outputs_only(Steps steps, std::shared_ptr<Backend> backend, const std::string& subject);

// The graph of each step of a recording, put together again from its nodes.
Steps recorded_steps(std::unique_ptr<OpStream> recording);

Stopped stop_of(const ort::Outcome& outcome);

}  // namespace opdiff::onnx
