#include "graph/wiring.h"

#include <gtest/gtest.h>

namespace opdiff {
namespace {

const Tensor row = Tensor::packed(types::f32, {64, 1, 1, 1}, nullptr);

Op op_between(const Home& input, const Home& output) {
  Op op{.op = "SCALE", .output = row, .output_home = output};
  op.inputs[0] = row;
  op.input_homes[0] = input;
  return op;
}

Home state(bool is_unlinked, int64_t node = 0) { return {1, 0, 1, true, is_unlinked, node}; }
const Home elsewhere{2, 0, 2};

const Node& source_of_last(const std::vector<Node>& nodes) { return nodes[nodes.back().sources.at(0)]; }

TEST(Wiring, AReaderOfStateFollowsItsWriterOnlyIfItDidInTheGraph) {
  for (const bool is_unlinked : {false, true}) {
    const std::vector nodes =
        wire({{op_between(state(true), state(false)), op_between(state(is_unlinked), elsewhere)}});
    EXPECT_EQ(source_of_last(nodes).role, is_unlinked ? Node::Role::leaf : Node::Role::op);
  }
}

TEST(Wiring, AResultFromOutsideIsNoLeaf) {
  const std::vector nodes = wire({{op_between(state(true), {3, 0, 3}), op_between(elsewhere, {4, 0, 4})}});
  EXPECT_EQ(source_of_last(nodes).role, Node::Role::view);
  EXPECT_EQ(nodes[nodes.size() - 2].op, 0) << "nothing parts the two ops";
}

TEST(Wiring, ViewsOfTheSameElementsStayApart) {
  Op first = op_between(elsewhere, {3, 0, 3});
  first.views = {{"RESHAPE", {row, state(true, 11)}, {row, state(true, 10)}},
                 {"VIEW", {row, state(true, 12)}, {row, state(true, 11)}}};
  EXPECT_EQ(source_of_last(wire({{first, op_between(state(true, 11), {4, 0, 4})}})).view_op, "RESHAPE");
  EXPECT_EQ(source_of_last(wire({{first, op_between(state(true, 12), {4, 0, 4})}})).view_op, "VIEW");
}

}  // namespace
}  // namespace opdiff
