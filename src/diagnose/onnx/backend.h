#pragma once

#include "diagnose/onnx/piece.h"
#include "engines/onnxruntime/engine.h"

namespace opdiff::onnx {

constexpr const char* default_device = "ort:cpu";

// Whether the name is of the form of an ONNX device's, in any letter case.
bool is_onnx_device(const std::string& name);

// `builtin`, and the library's providers.
std::vector<Device> list_devices(const ort::Settings& settings);

// What runs ONNX nodes: `builtin`, or a provider of ONNX Runtime.
class Backend {
 public:
  // Throws Error if there is no such device.
  Backend(const std::string& device, const ort::Settings& settings, std::chrono::milliseconds timeout);

  const RunInfo& info() const { return info_; }
  bool has_optimiser() const { return engine_.has_value(); }
  // Only if it has an optimiser.
  ort::Engine& engine() { return *engine_; }
  ort::Level level() const { return engine_->settings().level; }

  // As a model of that one node, with no optimisation.
  ort::Outcome run_alone(const Call& call);
  // The same for a walker. It throws NoReference if the node fails.
  NodeRunner one_by_one();
  // As a user's program would run it. Only if it has an optimiser.
  ort::Outcome run_together(const Piece& piece, const ort::Tuning& tuning);
  ort::Outcome run_together(const Piece& piece) { return run_together(piece, {level()}); }

 private:
  std::optional<ort::Engine> engine_;
  RunInfo info_;
};

}  // namespace opdiff::onnx
