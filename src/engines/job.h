#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "graph/filter.h"

namespace opdiff {

// A run of a GGUF model. Options that are negative or empty keep llama.cpp's defaults.
struct LlamaJob {
  std::string model;
  std::string device;
  std::string prompt;
  int random_tokens = 0;           // If positive, seeded token ids stand in for the prompt.
  bool is_default_prompt = false;  // Then a model without a tokenizer gets seeded ids instead.
  uint32_t seed = 0;
  int decode_steps = 3;
  std::string flash_attention = "auto";
  std::string key_cache_type = "f16";
  std::string value_cache_type = "f16";
  int batch = -1;
  int micro_batch = -1;
  int threads = -1;
  int gpu_layers = -1;
  // By full name. Any other op that runs off the CPU is run there too, on the same inputs.
  std::set<std::string> known_ops;
  std::set<std::string> avoided;  // Kernels, as `kernel_of` names them, that would stop the run.
};

constexpr const char* avoided_reason = "an op like it has stopped the backend";

// Runs a recording's ops again.
struct ReplayJob {
  std::string path;
  std::string device;
  bool as_graphs = false;  // Each op reads what earlier ones wrote, instead of its recorded inputs.
  Filter filter;
  std::set<std::string> known_ops;
  std::set<std::string> avoided;
};

// One run of some consecutive ops of a Rig, from their recorded inputs.
struct Trial {
  int begin = 0;
  int end = 1;
  std::vector<int> cuts;        // The ops that start a new graph, in order. The backend may fuse whatever shares one.
  uint8_t fill = 0;             // What all memory holds that is no input.
  int threads = 0;              // 0 is every core.
  bool watches_strays = false;  // For a single op.
  bool returns_all = false;     // Cuts before every op, and returns all inputs and results.
};

// One graph of a program, which asks for it before it computes.
struct ProgramJob {
  int step = 0;
  bool is_wanted = true;  // Otherwise the graph runs unwatched.
  std::set<std::string> known_ops;
};

struct Devices {
  std::vector<Device> list;
  std::string library;

  // Ignores letter case. Throws Error, listing the devices that exist.
  const Device& named(const std::string& name) const;
};

}  // namespace opdiff
