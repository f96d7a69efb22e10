#include "report/model_listing.h"

#include "diagnose/onnx/input_shapes.h"
#include "diagnose/onnx/op_kinds.h"
#include "formats/onnx/files.h"
#include "graph/onnx/call.h"
#include "report/lines.h"

namespace opdiff {
namespace {

void add_interface(Lines& out, const onnx::Model& model) {
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : model.opsets)
    opsets.push_back(std::format("{} {}", domain.empty() ? "ai.onnx" : domain, version));
  out.add("{:<8} IR version {}; {}", "format", model.ir_version, joined(opsets, ", "));
  if (!model.producer.empty()) out.add("{:<8} {}", "producer", model.producer);
  for (const onnx::Declared& input : onnx::required_inputs(model.graph)) out.add("{:<8} {}", "input", describe(input));
  for (const onnx::Declared& output : model.graph.outputs) out.add("{:<8} {}", "output", describe(output));
  int64_t bytes = 0;
  for (const auto& [name, value] : model.graph.initialisers) bytes += packed_size(*value.type, value.size());
  out.add("{:<8} {}, {}", "weights", counted(std::ssize(model.graph.initialisers), "tensor"), size_text(bytes));
}

}  // namespace

std::string model_listing(const std::string& path, const Filter& filter) {
  const onnx::Model model = onnx::read_model(path);
  Lines out;
  add_interface(out, model);
  std::map<std::string, int64_t> counts;
  int64_t total = 0;
  const auto add_nodes = [&](const onnx::Graph& graph) {
    for (const onnx::Node& node : graph.nodes) {
      if (!filter.takes({.op = node.op, .name = node.label()})) continue;
      ++counts[node.op];
      ++total;
      if (filter.text().empty()) continue;
      out.add("    {:<16} {:<24} {} -> {}   {}", node.op, node.label(), joined(node.inputs, ", "),
              joined(node.outputs, ", "), onnx::describe(node.attributes));
    }
  };
  onnx::for_each_graph(model.graph, add_nodes);
  for (const onnx::Function& function : model.functions) onnx::for_each_graph(function.body, add_nodes);
  std::vector<std::string> ops;
  ops.reserve(counts.size());
  for (const auto& [op, count] : counts) ops.push_back(std::format("{} x{}", op, count));
  out.add("{}{}{}", counted(total, "node"), ops.empty() ? "" : ": ", joined(ops, ", "));
  return out.text();
}

}  // namespace opdiff
