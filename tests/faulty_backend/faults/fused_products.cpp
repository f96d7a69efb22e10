// MUL_MAT fused with a bias, and two of them fused with the GLU that joins them.
#include <cmath>
#include <vector>

#include "faulty_backend/fault.h"
#include "faulty_backend/float_product.h"
#include "faulty_backend/group.h"

namespace opdiff::faulty {
namespace {

const std::vector product_add{GGML_OP_MUL_MAT, GGML_OP_ADD};
const std::vector gated_products{GGML_OP_MUL_MAT, GGML_OP_MUL_MAT, GGML_OP_GLU};

bool honest_bias(Group& group) {
  const ggml_tensor& bias = group.other_operand(1);
  if (!ggml_are_same_shape(&group[0].out(), &group.out())) {
    return false;
  }
  multiply_rows(group[0].src(0), group[0].src(1), group[0].out(), [&](Index index, Row weights, Row activations) {
    for (std::size_t dim = 0; dim < index.size(); ++dim) {
      index[dim] %= bias.ne[dim];
    }
    return dot(weights, activations, get(bias, index));
  });
  for_each_index(group.out(), [&](Index index) { set(group.out(), index, get(group[0].out(), index)); });
  return true;
}

// The kernel for one token, stretched to small batches without a stride for the addend.
bool small_batch_addend(Group& group) {
  if (group.out().ne[1] > 8) {
    return false;
  }
  ggml_tensor& addend = group.other_operand(1);
  group[0].compute();
  const std::vector<float> first_token = read_row(addend, {});
  for_each_index(group.out(), [&](Index index) {
    set(group.out(), index, get(group[0].out(), index) + first_token[index[0] % addend.ne[0]]);
  });
  return true;
}

bool is_plain_gate(Group& group) {
  Node& glu = group[2];
  const auto function = glu.param<ggml_glu_op>(0);
  return (function == GGML_GLU_OP_SWIGLU || function == GGML_GLU_OP_GEGLU) && glu.has_src(1) &&
         glu.src(0).data == group[0].out().data && group[0].src(1).data == group[1].src(1).data &&
         ggml_is_matrix(&group.out());
}

float activate(ggml_glu_op function, float x) {
  const float logit = function == GGML_GLU_OP_SWIGLU ? x : 1.5957691F * x * (1.0F + (0.044715F * x * x));
  return x / (1.0F + std::exp(-logit));
}

// Each block of 64 outputs is a workgroup that loads the token's activations for itself.
bool gate_in_blocks(Group& group) {
  if (!is_plain_gate(group)) {
    return false;
  }
  std::vector<std::vector<float>> gates;
  std::vector<std::vector<float>> ups;
  for (std::int64_t row = 0; row < group.out().ne[0]; ++row) {
    gates.push_back(read_row(group[0].src(0), {0, row}));
    ups.push_back(read_row(group[1].src(0), {0, row}));
  }
  for_each_row(group.out(), [&](Index index) {
    std::vector<float> activations;
    for (; index[0] < group.out().ne[0]; ++index[0]) {
      if (index[0] % 64 == 0) {
        activations = read_row(group[0].src(1), {0, index[1]});
      }
      const float gate = activate(group[2].param<ggml_glu_op>(0), dot(gates[index[0]], activations));
      set(group.out(), index, gate * dot(ups[index[0]], activations));
    }
  });
  return true;
}

bool honest_gate(Group& group) {
  if (!is_plain_gate(group)) {
    return false;
  }
  group[1].src(1).data = group[0].copy_src(1).data;
  return gate_in_blocks(group);
}

}  // namespace

std::vector<Fault> fused_product_faults() {
  return {
      fused("fused-gate-overlap", {gated_products, gate_in_blocks}, on("gemma2", "f16", {"--tokens", "256"}),
            "early workgroups overwrite the activations of later ones, if the output overlaps them"),
      fused("fused-add-small-batch", {product_add, small_batch_addend}, on("llama", "f16", {"--sweep"}),
            "at 2 to 8 tokens, every token gets the first token's addend"),
      fused("honest-fused-bias", {product_add, honest_bias}, on("gpt2"), "not a bug: the addend starts the sum",
            Kind::none, FieldKind::none),
      fused("honest-fused-gate", {gated_products, honest_gate}, on("llama"),
            "not a bug: both products and the gate are one float32 kernel", Kind::none, FieldKind::none),
  };
}

}  // namespace opdiff::faulty
