#include "graph/wiring.h"

#include <algorithm>
#include <map>

#include "graph/parts.h"

namespace opdiff {
namespace {

using enum Node::Role;

class Wiring {
 public:
  // ggml gives the readers and writers of state no link but the storage that they are all views of.
  void add_roots(std::span<const Op> ops) {
    std::map<int64_t, Part> lowest;
    for (const Op& op : ops) {
      if (op.output_home.is_leaf) lowest.try_emplace(op.output_home.storage, result_of(op));
    }
    for (const Op& op : ops) {
      for_each_tensor(op, [&](const Tensor& tensor, const Home& home) {
        const auto known = lowest.find(home.storage);
        if (known != lowest.end() && home.address < known->second.home.address) known->second = part_of(tensor, home);
      });
    }
    for (const auto& [storage, part] : lowest) add({leaf, part});
  }

  void add_op(const Op& made, int index) {
    Node node{.role = op, .part = result_of(made), .op = index};
    for (size_t i = 0; i < made.inputs.size(); ++i) {
      if (!made.inputs[i]) continue;
      node.sources.resize(i, -1);
      node.sources.push_back(link(part_of(made.inputs[i], made.input_homes[i])));
    }
    if (made.op == "CPY") {
      Part destination = node.part;
      destination.home.is_unlinked = destination.home.is_leaf;
      node.sources = {node.sources.at(0), link(destination)};
    }
    add(std::move(node));
    for (const View& seen : made.views) add({view, seen.result, seen.op, -1, {link(seen.source)}});
  }

  void add_stand_in(const Part& result) { add({view, result, "VIEW", -1, {add({leaf, result})}}); }

  void add_read(const Part& read) { add({view, read, "VIEW", -1, {link(read)}}); }

  std::vector<Node> nodes;

 private:
  int add(Node node) {
    const int index = static_cast<int>(nodes.size());
    const auto [root, is_new] = roots_.try_emplace(node.part.home.storage, index);
    if (!is_new && nodes[root->second].part.home.address <= node.part.home.address) node.root = root->second;
    nodes.push_back(std::move(node));
    return index;
  }

  int link(const Part& part) {
    const auto is_the_node = [&](const Node& node) {
      return node.role != leaf && part.home.node != 0 && node.part.home.node == part.home.node &&
             is_same(node.part, part);
    };
    if (const auto known = std::ranges::find_if(nodes, is_the_node); known != nodes.end())
      return static_cast<int>(known - nodes.begin());
    int maker = -1;
    for (int i = static_cast<int>(nodes.size()) - 1; i >= 0 && maker < 0; --i) {
      if (nodes[i].role != leaf && nodes[i].part.home.is_unlinked != part.home.is_unlinked) continue;
      if (is_same(nodes[i].part, part)) return i;
      if (nodes[i].role == op && share_values(nodes[i].part, part)) maker = i;
    }
    return maker < 0 ? add({leaf, part}) : add({view, part, "VIEW", -1, {maker}});
  }

  std::map<int64_t, int> roots_;
};

std::vector<Node> wire_after(std::span<const Part> outside_results, std::span<const Op> ops) {
  Wiring wiring;
  wiring.add_roots(ops);
  for (const Part& result : outside_results) wiring.add_stand_in(result);
  for (int i = 0; i < std::ssize(ops); ++i) wiring.add_op(ops[i], i);
  for (const Op& made : ops) {
    for (const Part& read : made.later_reads) wiring.add_read(read);
  }
  return std::move(wiring.nodes);
}

}  // namespace

// Before they fuse, backends make sure that no result overlaps an input, but they trust a leaf not to. So what an op
// outside these made must not look like one. Its stand-in comes first, where it parts no ops that would be fused.
std::vector<Node> wire(std::span<const Op> ops) {
  std::vector<Node> nodes = wire_after({}, ops);
  if (ops.size() == 1) return nodes;
  std::vector<Part> outside_results;
  for (const Node& node : nodes) {
    if (node.role == leaf && !node.part.home.is_leaf) outside_results.push_back(node.part);
  }
  return wire_after(outside_results, ops);
}

}  // namespace opdiff
