// RMS_NORM, NORM and L2_NORM. The only parameter is epsilon.
#include <cmath>

#include "faulty_backend/fault.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

void ignore_epsilon(Node& node) { node.set_param(0, 0.0F); }

void divide_by_one_less(Node& node) {
  const auto count = static_cast<float>(node.out().ne[0]);
  node.compute();
  multiply(node.out(), std::sqrt((count - 1.0F) / count));
}

void rms_norm_fixed_epsilon(Node& node) { node.set_param(0, 1e-6F); }

void rms_norm_stride(Node& node) { assume_contiguous(node.src(0)); }

void norm_mean(Node& node) { node.out().op = GGML_OP_RMS_NORM; }

void l2_norm_mean(Node& node) { node.out().op = GGML_OP_RMS_NORM; }

}  // namespace

std::vector<Fault> norm_faults() {
  return {
      {"rms-norm-epsilon", GGML_OP_RMS_NORM, on("llama"), "epsilon is ignored", ignore_epsilon},
      {"rms-norm-fixed-epsilon", GGML_OP_RMS_NORM, on("mamba"), "epsilon is always 1e-6", rms_norm_fixed_epsilon},
      {"rms-norm-count", GGML_OP_RMS_NORM, on("llama"), "the mean square divides by n - 1", divide_by_one_less},
      {"rms-norm-stride", GGML_OP_RMS_NORM, on("qwen3next"), "a strided input is read as if contiguous",
       rms_norm_stride, Kind::wrong_value, FieldKind::strided_or_in_place},
      {"norm-epsilon", GGML_OP_NORM, on("gpt2"), "epsilon is ignored", ignore_epsilon},
      {"norm-sample-variance", GGML_OP_NORM, on("gpt2"), "the variance divides by n - 1", divide_by_one_less},
      {"norm-mean", GGML_OP_NORM, on("bert"), "the mean is not subtracted", norm_mean},
      {"l2-norm-mean", GGML_OP_L2_NORM, on("rwkv7"), "the squares are averaged, not summed", l2_norm_mean},
  };
}

}  // namespace opdiff::faulty
