#include "faulty_backend/fault.h"

#include <algorithm>
#include <array>
#include <format>
#include <iterator>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

#include "faulty_backend/graph.h"

namespace opdiff::faulty {
namespace {

const std::vector<Fault>& all_faults() {
  static const std::vector<Fault> faults = [] {
    std::vector<Fault> all;
    for (auto family : {product_faults, norm_faults, rope_faults, attention_faults, activation_faults,
                        arithmetic_faults, movement_faults, recurrent_faults, failure_faults}) {
      std::ranges::move(family(), std::back_inserter(all));
    }
    for (auto family : {fused_norm_faults, fused_product_faults, fused_view_faults, ordering_faults, race_faults,
                        stray_write_faults, stray_read_faults, layout_faults, range_faults}) {
      for (Fault& fault : family()) {
        fault.is_hidden = true;
        all.push_back(std::move(fault));
      }
    }
    return all;
  }();
  return faults;
}

std::string unknown_fault_message(std::string_view name) {
  std::string message = std::format("unknown fault '{}'. The faults are:", name);
  for (const Fault& fault : all_faults()) {
    message += std::format(" {}", fault.name);
  }
  return message;
}

// Views compute nothing, so a finding does not list them.
std::vector<std::string_view> ops_of_finding(const Fault& fault) {
  std::vector<std::string_view> names;
  for (const ggml_op op : fault.fusion.nodes.empty() ? std::vector{fault.op, fault.overtaker} : fault.fusion.nodes) {
    if (!is_view(op)) {
      names.emplace_back(ggml_op_name(op));
    }
  }
  return names;
}

std::string table_as_json() {
  constexpr std::array kind_names{"wrong-value", "non-finite",         "crash", "hang", "fusion",
                                  "stray-write", "uninitialised-read", "flaky", "none"};
  constexpr std::array field_kind_names{"",
                                        "float16-range",
                                        "fusion",
                                        "strided-or-in-place",
                                        "race",
                                        "write-past-tail",
                                        "read-past-tail",
                                        "reordering",
                                        "large-offset",
                                        "weights-changed",
                                        "driver-function"};
  nlohmann::json table;
  for (const Fault& fault : all_faults()) {
    table.push_back({{"name", fault.name},
                     {"op", ggml_op_name(fault.op)},
                     {"kind", kind_names.at(std::to_underlying(fault.kind))},
                     {"ops", ops_of_finding(fault)},
                     {"field_kind", field_kind_names.at(std::to_underlying(fault.field_kind))},
                     {"hidden", fault.is_hidden},
                     {"slow", fault.field_kind == FieldKind::large_offset},
                     {"model", fault.trigger.model},
                     {"type", fault.trigger.type},
                     {"options", fault.trigger.options},
                     {"description", fault.description}});
  }
  return table.dump();
}

}  // namespace

std::vector<const Fault*>& planted_faults() {
  static std::vector<const Fault*> faults;
  return faults;
}

std::expected<std::vector<const Fault*>, std::string> find_faults(std::string_view names) {
  std::vector<const Fault*> found;
  for (const auto part : std::views::split(names, ',')) {
    const std::string_view name(part);
    const auto fault = std::ranges::find(all_faults(), name, &Fault::name);
    if (fault == all_faults().end()) {
      return std::unexpected(unknown_fault_message(name));
    }
    found.push_back(&*fault);
  }
  return found;
}

// A JSON array of {name, op, ops, kind, field_kind, hidden, slow, model, type, options, description}, from which
// tests take their cases.
extern "C" [[gnu::visibility("default")]] const char* opdiff_fault_table() {
  static const std::string table = table_as_json();
  return table.c_str();
}

}  // namespace opdiff::faulty
