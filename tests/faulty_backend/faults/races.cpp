// Results that vary from run to run. Chance stands in for timing, so the rates are the same on every machine.
#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "faulty_backend/fault.h"
#include "faulty_backend/float_product.h"
#include "faulty_backend/node.h"

namespace opdiff::faulty {
namespace {

std::minstd_rand& chance() {
  static std::minstd_rand generator(std::random_device{}());
  return generator;
}

std::int64_t any_below(std::int64_t count) {
  return std::uniform_int_distribution<std::int64_t>(0, count - 1)(chance());
}

bool loses_race() { return any_below(3) == 0; }

void lost_partial_sum(Node& node) {
  if (loses_race()) {
    const ggml_tensor& activations = node.copy_src(1);
    const std::int64_t quarter = activations.ne[0] / 4;
    const std::int64_t first = any_below(4) * quarter;
    for (Index index{first, any_below(activations.ne[1])}; index[0] < first + quarter; ++index[0]) {
      set(activations, index, 0.0F);
    }
  }
}

void late_workgroup(Node& node) {
  if (node.param<ggml_unary_op>(0) == GGML_UNARY_OP_TANH && loses_race()) {
    node.compute_only_before(node.out().ne[0] - 64);
  }
}

// Rows are dealt to threads in turn, so neighbours run at the same time.
void shared_scratch_row(Node& node) {
  if (const std::int64_t rows = node.out().ne[1]; node.threads() > 1 && rows > 1 && loses_race()) {
    const std::int64_t victim = any_below(rows - 1);
    node.gather_src(0, 1, rows, [victim](std::int64_t row) { return row == victim ? row + 1 : row; });
  }
}

// A thread clears its share of the outputs, rounded up, and fills its share, rounded down.
void uneven_shares(Node& node) {
  const ggml_tensor& out = node.out();
  if (out.ne[0] % node.threads() != 0 && loses_race()) {
    node.compute();
    for_each_row(out, [&](Index index) {
      index[0] = out.ne[0] / node.threads();
      set(out, index, 0.0F);
    });
  }
}

void honest_atomic_sums(Node& node) {
  constexpr std::size_t part = 32;
  std::vector<std::size_t> order((node.src(0).ne[0] + part - 1) / part);
  std::ranges::iota(order, 0);
  node.compute();
  multiply_rows(node.src(0), node.src(1), node.out(), [&](Index index, Row weights, Row activations) {
    if (index[1] == 0) {
      std::ranges::shuffle(order, chance());
    }
    float sum = 0.0F;
    for (const std::size_t next : order) {
      const std::size_t count = std::min(part, weights.size() - (next * part));
      sum += dot(weights.subspan(next * part, count), activations.subspan(next * part, count));
    }
    return sum;
  });
}

}  // namespace

std::vector<Fault> race_faults() {
  return {
      {"race-lost-partial-sum", GGML_OP_MUL_MAT, on("llama"),
       "one time in three, a token's sums lack one of their four parts", lost_partial_sum, Kind::flaky,
       FieldKind::race},
      {"race-late-workgroup", GGML_OP_UNARY, on("gemma2"),
       "one time in three, the last workgroup of the graph's only tanh is not waited for", late_workgroup, Kind::flaky,
       FieldKind::race},
      {"race-shared-scratch", GGML_OP_RMS_NORM, on("llama", "f16", {"-t", "2"}),
       "with several threads, one time in three, a row gets its neighbour's result", shared_scratch_row, Kind::flaky,
       FieldKind::race},
      {"race-uneven-threads", GGML_OP_MUL_MAT, on("llama", "f16", {"-t", "2", "--sweep"}),
       "if the threads do not divide the outputs, one time in three, one clears another's first output", uneven_shares,
       Kind::flaky, FieldKind::race},
      {"honest-atomic-sums", GGML_OP_MUL_MAT, on("llama"), "not a bug: the parts of a sum are added in a random order",
       honest_atomic_sums, Kind::none},
  };
}

}  // namespace opdiff::faulty
