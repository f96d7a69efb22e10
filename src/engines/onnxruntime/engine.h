#pragma once

#include <chrono>

#include "engines/onnxruntime/settings.h"
#include "graph/onnx/model.h"
#include "graph/op_stream.h"

namespace opdiff {
class EngineProcess;
}

namespace opdiff::ort {

struct Run;

constexpr std::string_view device_prefix = "ort:";

// How a model is loaded.
struct Tuning {
  Level level = Level::none;
  std::vector<std::string> disabled_passes;
  bool lists_passes = false;
};

struct Outcome {
  Failure failure = Failure::none;
  std::string message;
  std::vector<Value> outputs;
  std::vector<std::string> passes;  // If asked for: the transformers that were applied, in order.
  bool fell_back = false;           // A node ran on the CPU in place of the provider.
};

// One provider of one ONNX Runtime library, in a child process that is started again after a crash or a hang.
// Calls throw Error for bad input, and if the process is killed from outside.
class Engine {
 public:
  // `provider` is "cuda", or empty for an engine that only lists them.
  Engine(Settings settings, std::string provider, std::chrono::milliseconds timeout);
  ~Engine();

  const Settings& settings() const { return settings_; }
  const std::string& library() const { return library_; }  // "ONNX Runtime 1.24.2"
  const std::vector<Device>& devices() const { return devices_; }
  const Device& device() const;
  std::chrono::milliseconds timeout() const { return timeout_; }

  // `path`, unless it is empty, is a file that holds this model.
  Outcome run(const onnx::Model& model, const std::string& path, const onnx::NamedValues& inputs, const Tuning& tuning);
  // The graph as the optimiser leaves it. Empty if it fails, or cannot save what the provider has compiled.
  std::optional<onnx::Graph> optimised(const onnx::Model& model, const std::string& path, Level level);

 private:
  void start();
  Outcome send(Run request, const onnx::Model& model, const onnx::NamedValues& inputs);

  Settings settings_;
  std::string provider_;
  std::chrono::milliseconds timeout_;
  std::unique_ptr<EngineProcess> process_;
  std::string library_;
  std::vector<Device> devices_;
};

}  // namespace opdiff::ort
