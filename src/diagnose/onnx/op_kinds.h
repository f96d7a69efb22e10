// What the diagnosis needs to know of ONNX's ops.
#pragma once

#include <algorithm>

#include "graph/onnx/model.h"

namespace opdiff::onnx {

inline bool is_one_of(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::contains(ops, op);
}

// Its results are long sums of products, and a backend may repack its weights.
inline bool is_product(const Node& node) {
  const std::string& op = node.op;
  return op.contains("Conv") || op.contains("MatMul") || op.contains("Gemm") || op.contains("Attention") ||
         is_one_of(op, {"Einsum", "LSTM", "GRU", "RNN"});
}

inline std::vector<const Graph*> bodies_of(const Node& node) {
  std::vector<const Graph*> bodies;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute)) bodies.push_back(body->get());
  }
  return bodies;
}

// Calls `visit` for the graph, and for the bodies in it at any depth.
template <typename Visit>
void for_each_graph(const Graph& graph, const Visit& visit) {
  visit(graph);
  for (const Node& node : graph.nodes) {
    for (const Graph* body : bodies_of(node)) for_each_graph(*body, visit);
  }
}

}  // namespace opdiff::onnx
