#include "faulty_backend/fault.h"

#include <algorithm>
#include <array>
#include <format>
#include <iterator>
#include <nlohmann/json.hpp>
#include <ranges>
#include <utility>

namespace opdiff::faulty {
namespace {

const std::vector<Fault>& all_faults() {
  static const std::vector<Fault> faults = [] {
    std::vector<Fault> all;
    for (auto family : {product_faults, norm_faults, rope_faults, attention_faults, activation_faults,
                        arithmetic_faults, movement_faults, recurrent_faults, failure_faults}) {
      std::ranges::move(family(), std::back_inserter(all));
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

std::string table_as_json() {
  constexpr std::array kind_names{"wrong-value", "non-finite", "crash", "hang", "none"};
  nlohmann::json table;
  for (const Fault& fault : all_faults()) {
    table.push_back({{"name", fault.name},
                     {"op", ggml_op_name(fault.op)},
                     {"kind", kind_names.at(std::to_underlying(fault.kind))},
                     {"model", fault.trigger.model},
                     {"type", fault.trigger.type},
                     {"options", fault.trigger.options},
                     {"description", fault.description}});
  }
  return table.dump();
}

}  // namespace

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

// A JSON array of {name, op, kind, model, type, options, description}, from which tests take their cases.
extern "C" [[gnu::visibility("default")]] const char* opdiff_fault_table() {
  static const std::string table = table_as_json();
  return table.c_str();
}

}  // namespace opdiff::faulty
