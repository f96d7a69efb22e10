#include "report/ops_table.h"

#include <algorithm>
#include <map>

#include "formats/onnx/standard.h"
#include "reference/ggml/rules.h"
#include "reference/onnx/rules.h"
#include "report/lines.h"

namespace opdiff {
namespace {

using OpsByArithmetic = std::map<std::vector<Arithmetic>, std::vector<std::string>>;

void add_ops(Lines& out, std::string_view framework, OpsByArithmetic groups) {
  out.add("");
  out.add("## {} ops", framework);
  out.add("");
  out.add("| Allowed arithmetic, tightest first | Ops |");
  out.add("|---|---|");
  for (auto& [allowed, ops] : groups) {
    std::vector<std::string> names;
    for (const Arithmetic arithmetic : allowed) names.emplace_back(traits(arithmetic).name);
    std::ranges::sort(ops);
    out.add("| {} | `{}` |", joined(names, "; "), joined(ops, "`, `"));
  }
}

}  // namespace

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
  OpsByArithmetic ggml_ops;
  for (const Rule& rule : ggml_rules()) ggml_ops[rule.allowed].push_back(rule.full_name());
  add_ops(out, "ggml", std::move(ggml_ops));
  OpsByArithmetic onnx_ops;
  for (const auto& [name, rule] : onnx::rules_by_op()) onnx_ops[rule->allowed].push_back(name);
  add_ops(out, "ONNX", std::move(onnx_ops));
  std::vector<std::string> expanded = onnx::ops_with_standard_bodies();
  std::erase_if(expanded, [own = onnx::rules_by_op()](const std::string& name) {
    return own.contains(name) || name == "SequenceMap";
  });
  out.add("");
  out.add("These are judged by their function bodies in the standard: `{}`.", joined(expanded, "`, `"));
  return out.text();
}

}  // namespace opdiff
