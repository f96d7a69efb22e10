#include "report/ops_table.h"

#include <algorithm>
#include <map>

#include "reference/ggml/rules.h"
#include "report/lines.h"

namespace opdiff {

std::string ops_table() {
  Lines out;
  out.add("# Ops and arithmetic");
  out.add("");
  out.add("`opdiff ops` prints this page from the code, and `./dev docs` saves it.");
  out.add("");
  out.add("## Arithmetic");
  out.add("");
  out.add("| Name | Budget | What the backend does |");
  out.add("|---|---|---|");
  for (const ArithmeticTraits& kind : all_arithmetic()) {
    out.add("| {} | {} | {} |", kind.name, kind.statistical ? "statistical" : "bound", kind.meaning);
  }
  out.add("");
  out.add("## ggml ops");
  out.add("");
  out.add("| Allowed arithmetic, tightest first | Ops |");
  out.add("|---|---|");
  std::map<std::vector<Arithmetic>, std::vector<std::string>> ops_by_allowed;
  for (const Rule& rule : ggml_rules()) {
    ops_by_allowed[rule.allowed].push_back(rule.full_name());
  }
  for (auto& [allowed, ops] : ops_by_allowed) {
    std::vector<std::string> names;
    for (const Arithmetic arithmetic : allowed) names.emplace_back(traits(arithmetic).name);
    std::ranges::sort(ops);
    out.add("| {} | `{}` |", joined(names, "; "), joined(ops, "`, `"));
  }
  return out.text();
}

}  // namespace opdiff
