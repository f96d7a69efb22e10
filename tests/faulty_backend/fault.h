// The catalogue of planted bugs. To add one, add an entry to a file under faults/.
//
// A fault depends only on the op's shapes, types, parameters and values, on addresses and on the structure of the
// graph, never on tensor names, so a faithful replay goes wrong in the same way. Races also depend on chance.
#pragma once

#include <ggml.h>

#include <cstdint>
#include <expected>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace opdiff::faulty {

class Group;
class Node;

// The finding that a fault should lead to.
enum class Kind : std::uint8_t {
  wrong_value,
  non_finite,
  crash,
  hang,
  fusion,
  stray_write,
  uninitialised_read,
  flaky,
  none
};

// The kinds of bug that users of real backends have reported.
enum class FieldKind : std::uint8_t {
  none,
  float16_range,
  fusion,
  strided_or_in_place,
  race,
  write_past_tail,
  read_past_tail,
  reordering,
  large_offset,
  weights_changed,
  driver_function
};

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

// Consecutive nodes that run as one kernel.
struct Fusion {
  std::vector<ggml_op> nodes;
  // Returns false, having written nothing, to leave the nodes to run one by one.
  bool (*kernel)(Group&) = nullptr;
  // The places in `nodes` of the results that it writes, besides the last. Other nodes may use these.
  std::vector<std::size_t> also_writes;
  bool checks_use_counts = true;
};

struct Fault {
  std::string_view name;
  ggml_op op;
  Trigger trigger;
  std::string_view description;
  // Runs on every node of `op`. It may alter the node, and may call compute() and then alter the result.
  void (*plant)(Node&) = nullptr;
  Kind kind = Kind::wrong_value;
  FieldKind field_kind = FieldKind::none;

  Fusion fusion;
  // Runs before the graph is allocated.
  void (*reorder)(std::span<ggml_tensor*> nodes) = nullptr;
  // The op that a reordering wrongly puts before `op`.
  ggml_op overtaker = GGML_OP_NONE;
  // The bytes that the device reserves after a tensor.
  std::size_t (*padding)(const ggml_tensor&) = nullptr;
  // It needs more than a look at each op of a small model, with everyday values.
  bool is_hidden = false;
};

inline Fault fused(std::string_view name, Fusion fusion, Trigger trigger, std::string_view description,
                   Kind kind = Kind::fusion, FieldKind field_kind = FieldKind::fusion) {
  const ggml_op first = fusion.nodes.front();
  return {name, first, std::move(trigger), description, nullptr, kind, field_kind, std::move(fusion)};
}

// Those that OPDIFF_FAULTS has switched on.
std::vector<const Fault*>& planted_faults();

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

std::vector<Fault> fused_norm_faults();
std::vector<Fault> fused_product_faults();
std::vector<Fault> fused_view_faults();
std::vector<Fault> layout_faults();
std::vector<Fault> ordering_faults();
std::vector<Fault> race_faults();
std::vector<Fault> range_faults();
std::vector<Fault> stray_read_faults();
std::vector<Fault> stray_write_faults();

}  // namespace opdiff::faulty
