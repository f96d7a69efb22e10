#include "engines/program/guest/binding.h"

#include <string_view>

#include "engines/ggml/about.h"
#include "engines/program/guest/layout.h"
#include "engines/program/signature.h"

namespace opdiff {
namespace {

template <auto Function>
opdiff_function bound = nullptr;

const char* unknown() { return "unknown"; }

std::string bind_first(opdiff_finder find, opdiff_function sibling) {
  std::string missing;
  const auto find_needed = [&](const char* name) {
    if (const opdiff_function found = find(name, sibling)) return found;
    const bool is_optional = name == std::string_view("ggml_version") || name == std::string_view("ggml_commit");
    if (!is_optional && missing.empty()) missing = name;
    return reinterpret_cast<opdiff_function>(&unknown);
  };
#define BIND(name, count) bound<name> = find_needed(#name);
  OPDIFF_GGML_FUNCTIONS(BIND)

  const std::string fault = missing.empty() ? layout_fault() : "it has no " + missing;
  return fault.empty() ? "" : "opdiff cannot read its " + library_version() + ": " + fault;
}

}  // namespace

std::string bind_ggml(opdiff_finder find, opdiff_function sibling) {
  static const std::string& refusal = *new std::string(bind_first(find, sibling));  // Graphs may run during exit.
  if (!refusal.empty() || find("ggml_init", sibling) == bound<ggml_init>) return refusal;
  return "one of its processes uses a second copy of ggml, and opdiff watches only the first";
}

}  // namespace opdiff

#define FORWARD(name, count) OPDIFF_FORWARD(name, count, opdiff::bound<name>)
OPDIFF_GGML_FUNCTIONS(FORWARD)
