// The catalogue of planted bugs. To add one, add an entry to a file under faults/.
//
// A fault depends only on the op's shapes, types, parameters and values, never on tensor names or on how often it
// has run, so an op that is replayed alone goes wrong in the same way.
#pragma once

#include <ggml.h>

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace opdiff::faulty {

class Node;

// The finding that a fault should lead to.
enum class Kind : std::uint8_t { wrong_value, non_finite, crash, hang, none };

// A generated model and llama.cpp options on which a fault shows, given about 40 prompt tokens and 3 decode steps.
struct Trigger {
  std::string_view model;
  std::string_view type;
  std::vector<std::string_view> options;
};

inline Trigger on(std::string_view model, std::string_view type = "f16", std::vector<std::string_view> options = {}) {
  return {model, type, std::move(options)};
}

inline Trigger without_flash_attention(std::string_view model) { return on(model, "f16", {"-fa", "off"}); }

struct Fault {
  std::string_view name;
  ggml_op op;
  Trigger trigger;
  std::string_view description;
  // Runs on every node of `op`. It may alter the node, and may call compute() and then alter the result.
  void (*plant)(Node&);
  Kind kind = Kind::wrong_value;
};

// Looks up comma-separated names.
std::expected<std::vector<const Fault*>, std::string> find_faults(std::string_view names);

std::vector<Fault> activation_faults();
std::vector<Fault> arithmetic_faults();
std::vector<Fault> attention_faults();
std::vector<Fault> failure_faults();
std::vector<Fault> movement_faults();
std::vector<Fault> norm_faults();
std::vector<Fault> product_faults();
std::vector<Fault> recurrent_faults();
std::vector<Fault> rope_faults();

}  // namespace opdiff::faulty
