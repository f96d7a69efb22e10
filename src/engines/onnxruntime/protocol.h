// What passes between opdiff and the ONNX Runtime engine: one Open, then any number of Runs, each with its answer.
//
// A Run holds all that it needs, so an engine that has crashed is simply started again. The engine never parses a
// model: the user's library may bring another protobuf than ours.
#pragma once

#include <cstdint>
#include <vector>

#include "engines/onnxruntime/settings.h"

namespace opdiff::ort {

struct Open {
  Settings settings;
  std::string provider;  // "cuda". Empty to list them.
};

struct Opened {
  std::string version;
  std::vector<std::string> providers;  // "CUDAExecutionProvider"
};

// A value, by the place of its bytes in the shared memory.
struct Slot {
  enum class Kind { absent, tensor, sequence };

  std::string name;
  Kind kind = Kind::absent;
  int32_t type = 0;  // A TensorProto::DataType.
  std::vector<int64_t> shape;
  int64_t offset = 0;
  int64_t bytes = 0;
  std::vector<Slot> items;
};

struct Run {
  std::string model_path;
  int64_t model_bytes = 0;  // With no path, the model is at the start of the shared memory.
  Level level = Level::none;
  std::vector<std::string> disabled_passes;
  bool lists_passes = false;
  std::string save_as;  // If set, the optimised model is written there and not run.
  std::vector<Slot> inputs;
  std::vector<std::string> outputs;
  int64_t used_bytes = 0;  // Outputs go behind these.
};

struct Ran {
  Failure failure = Failure::none;
  std::string message;
  std::vector<Slot> outputs;
  std::vector<std::string> passes;  // The transformers that were applied, in order.
  bool fell_back = false;           // A node ran on the CPU, although another provider was asked for.
};

// "CUDAExecutionProvider" gives "cuda".
std::string short_provider_name(std::string name);

// Where the next tensor may start.
constexpr int64_t aligned(int64_t offset) { return (offset + 63) / 64 * 64; }

template <typename Message>
std::string encode(const Message& message);
template <typename Message>
Message decode(const std::string& bytes);

}  // namespace opdiff::ort
