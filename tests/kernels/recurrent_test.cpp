#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engines/ggml/node.h"
#include "harness.h"
#include "reference/ggml/rules.h"

namespace opdiff::testing {
namespace {

constexpr int64_t long_prompt = 512;

std::span<float> floats(ggml_tensor* tensor) {
  return {static_cast<float*>(tensor->data), static_cast<size_t>(ggml_nelements(tensor))};
}

std::span<float> row_of(ggml_tensor* tensor, int64_t row) {
  const Dims at = position({1, tensor->ne[1], tensor->ne[2], tensor->ne[3]}, row);
  char* bytes =
      static_cast<char*>(tensor->data) + at[1] * tensor->nb[1] + at[2] * tensor->nb[2] + at[3] * tensor->nb[3];
  return {reinterpret_cast<float*>(bytes), static_cast<size_t>(tensor->ne[0])};
}

float log_uniform(Case& c, float low, float high) { return std::exp(c.uniform(std::log(low), std::log(high))); }

// Often same-signed, as after SiLU, and sometimes with outliers.
Case::Values activations(Case& c) {
  const float scale = log_uniform(c, 1e-2, 10);
  const float mean = c.one_of({0.0F, 0.0F, 0.5F, 3.0F});
  const float outlier = c.one_of({1.0F, 1.0F, 30.0F});
  return [=, &c] { return scale * (mean + c.normal() * (c.between(0, 99) == 0 ? outlier : 1)); };
}

Case::Values initial_state(Case& c) {
  return c.coin() ? activations(c) : [] { return 0.0F; };
}

// Logarithms of decays, from those that keep thousands of tokens to those that keep none.
Case::Values log_decays(Case& c) {
  const float slowest = log_uniform(c, 1e-5, 1);
  const float fastest = slowest * c.one_of({1.0F, 10.0F, 1e4F});
  return [=, &c] { return -log_uniform(c, slowest, fastest); };
}

Case::Values decays(Case& c) {
  return [logs = log_decays(c)] { return std::exp(logs()); };
}

Case::Values fractions(Case& c, float largest = 1) {
  return [=, &c] { return c.uniform(0, largest); };
}

ggml_tensor* with_unit_rows(ggml_tensor* tensor) {
  for (int64_t r = 0; r < ggml_nrows(tensor); ++r) {
    const std::span<float> row = row_of(tensor, r);
    const float norm = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0F));
    for (float& element : row) element /= norm;
  }
  return tensor;
}

// A slice of a wider projection: the first `packed` dimensions are contiguous.
ggml_tensor* sliced(Case& c, const Dims& shape, int packed) {
  Dims whole = shape;
  whole[packed - 1] += c.between(0, 2);
  ggml_tensor* all = c.packed(GGML_TYPE_F32, whole, activations(c));
  return ggml_view_4d(c.context, all, shape[0], shape[1], shape[2], shape[3], all->nb[1], all->nb[2], all->nb[3], 0);
}

ggml_tensor* ssm_conv(Case& c) {
  const int64_t taps = c.between(1, 9);
  const int64_t channels = c.between(1, 300);
  ggml_tensor* x = sliced(c, {taps + c.between(0, 40), channels, c.between(1, 3), 1}, 2);
  return ggml_ssm_conv(c.context, x, c.packed(GGML_TYPE_F32, {taps, channels, 1, 1}));
}

ggml_tensor* ssm_scan(Case& c, int64_t tokens) {
  const bool is_mamba2 = c.coin();
  const int64_t keys = c.one_of<int64_t>({is_mamba2 ? 128 : 16, c.between(2, 70)});
  const int64_t values = is_mamba2 ? c.one_of<int64_t>({16, c.between(1, 20)}) : 1;
  const int64_t groups = c.between(1, 2);
  const int64_t heads = groups * c.between(1, is_mamba2 ? 2 : 8);
  const int64_t sequences = c.between(1, 2);
  const int64_t slots = sequences + c.between(0, 2);
  const float bias = c.uniform(-6, 1);
  const float spread = c.one_of({0.5F, 2.0F, 12.0F});
  ggml_tensor* states = c.packed(GGML_TYPE_F32, {keys, values, heads, slots}, initial_state(c));
  ggml_tensor* x = sliced(c, {values, heads, tokens, sequences}, 2);
  ggml_tensor* step =
      c.packed(GGML_TYPE_F32, {heads, tokens, sequences, 1}, [&] { return bias + spread * c.normal(); });
  ggml_tensor* rate =
      c.packed(GGML_TYPE_F32, {is_mamba2 ? 1 : keys, heads, 1, 1}, [&] { return -log_uniform(c, 0.1, 30); });
  ggml_tensor* write = sliced(c, {keys, groups, tokens, sequences}, 2);
  ggml_tensor* read = sliced(c, {keys, groups, tokens, sequences}, 2);
  ggml_tensor* ids = c.indices(GGML_TYPE_I32, {sequences, 1, 1, 1}, c.distinct(sequences, slots));
  return ggml_ssm_scan(c.context, states, x, step, rate, write, read, ids);
}

struct Attention {
  Attention(Case& c, int64_t width, int64_t tokens)
      : sequences(c.between(1, 2)),
        shape{width, c.between(1, 3), tokens * sequences, 1},
        query(c.packed(GGML_TYPE_F32, shape, activations(c))),
        key(c.packed(GGML_TYPE_F32, shape, activations(c))),
        value(c.packed(GGML_TYPE_F32, shape, activations(c))),
        decay(c.packed(GGML_TYPE_F32, shape, decays(c))),
        states(c.packed(GGML_TYPE_F32, {width * width * shape[1], sequences, 1, 1}, initial_state(c))) {}

  int64_t sequences;
  Dims shape;
  ggml_tensor *query, *key, *value, *decay, *states;
};

ggml_tensor* wkv6(Case& c, int64_t tokens) {
  const Attention in(c, c.one_of<int64_t>({64, c.between(1, 70)}), tokens);
  ggml_tensor* bonus = c.packed(GGML_TYPE_F32, {in.shape[0], in.shape[1], 1, 1});
  return ggml_rwkv_wkv6(c.context, in.key, in.value, in.query, bonus, in.decay, in.states);
}

ggml_tensor* gated_linear_attention(Case& c, int64_t tokens) {
  const Attention in(c, c.one_of<int64_t>({64, c.between(1, 70)}), tokens);
  return ggml_gated_linear_attn(c.context, in.key, in.value, in.query, in.decay, in.states, c.uniform(0.1, 1));
}

// The CPU kernel overruns its rows unless they are whole groups of SIMD registers, of up to 64 elements.
ggml_tensor* wkv7(Case& c, int64_t tokens) {
  const Attention in(c, 64, tokens);
  for (float& decay : floats(in.decay)) decay = std::max(decay, 0.545F);  // The model's own floor.
  ggml_tensor* probe = with_unit_rows(c.packed(GGML_TYPE_F32, in.shape, activations(c)));
  ggml_tensor* direction = c.packed(GGML_TYPE_F32, in.shape, fractions(c));
  for (size_t i = 0; i < floats(probe).size(); ++i) floats(direction)[i] *= -floats(probe)[i];
  return ggml_rwkv_wkv7(c.context, in.query, in.decay, in.key, in.value, probe, direction, in.states);
}

ggml_tensor* gated_delta_net(Case& c, int64_t tokens) {
  const int64_t width = c.one_of<int64_t>({32, 64, 128, c.between(2, 40)});
  const Dims shared{width, c.between(1, 2), tokens, c.between(1, 2)};
  const int64_t heads = shared[1] * c.between(1, 2);
  const int64_t sequences = c.coin() ? shared[3] : 2;
  ggml_tensor* query = with_unit_rows(c.strided(GGML_TYPE_F32, shared, activations(c)));
  ggml_tensor* key = with_unit_rows(c.strided(GGML_TYPE_F32, shared, activations(c)));
  ggml_tensor* value = c.strided(GGML_TYPE_F32, {width, heads, tokens, sequences}, activations(c));
  ggml_tensor* gate = c.packed(GGML_TYPE_F32, {c.coin() ? 1 : width, heads, tokens, sequences}, log_decays(c));
  ggml_tensor* beta =
      c.packed(GGML_TYPE_F32, {1, heads, tokens, sequences}, fractions(c, c.one_of({0.1F, 1.0F, 2.0F})));
  ggml_tensor* states =
      c.packed(GGML_TYPE_F32, {width * width * heads, c.one_of({1, 1, 2, 4}), sequences, 1}, initial_state(c));
  return ggml_gated_delta_net(c.context, query, key, value, gate, beta, states);
}

// The system of a chunked delta rule: beta times the products of unit keys. The upper triangle must not matter.
ggml_tensor* solve_tri(Case& c, int64_t size) {
  const Dims shape{size, size, c.between(1, 3), c.between(1, 2)};
  ggml_tensor* lower = c.packed(GGML_TYPE_F32, shape);
  ggml_tensor* keys = with_unit_rows(c.packed(GGML_TYPE_F32, {16, size, shape[2], shape[3]}, activations(c)));
  for (int64_t r = 0; r < ggml_nrows(lower); ++r) {
    const std::span<float> row = row_of(lower, r);
    const std::span<float> key = row_of(keys, r);
    const int64_t diagonal = r % size;
    row[diagonal] = c.coin() ? 1 : c.uniform(-3, -1);
    const float beta = row[diagonal] * c.uniform(0, 1);
    for (int64_t i = 0; i < diagonal; ++i) {
      row[i] = beta * std::inner_product(key.begin(), key.end(), row_of(keys, r - diagonal + i).begin(), 0.0F);
    }
  }
  ggml_tensor* right = c.packed(GGML_TYPE_F32, {c.between(1, 70), size, shape[2], shape[3]}, activations(c));
  return ggml_solve_tri(c.context, lower, right, true, true, false);
}

using Recurrence = ggml_tensor* (*)(Case&, int64_t tokens);

Generator of_any_length(Recurrence make) {
  return
      [=](Case& c) { return make(c, c.one_of<int64_t>({1, c.between(2, 5), c.between(6, 40), c.between(41, 300)})); };
}

const Property ssm_conv_property("SSM_CONV", ssm_conv);
const Property ssm_scan_property("SSM_SCAN", of_any_length(ssm_scan));
const Property wkv6_property("RWKV_WKV6", of_any_length(wkv6));
const Property gated_linear_attention_property("GATED_LINEAR_ATTN", of_any_length(gated_linear_attention));
const Property wkv7_property("RWKV_WKV7", of_any_length(wkv7));
const Property gated_delta_net_property("GATED_DELTA_NET", of_any_length(gated_delta_net));
const Property solve_tri_property("SOLVE_TRI", of_any_length(solve_tri));

Work plan(const ggml_tensor& node) {
  Op op = op_of(node);
  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    if (const ggml_tensor* input = input_of(node, i)) op.inputs[i] = view_of(*input, input->data);
  }
  op.output = view_of(node, node.data);
  return find_ggml_rule(op)->plan(op, Arithmetic::float32);
}

// The share of the elements in [first, end) in which an error of 0.1% would show.
double sharp_share(const Work& work, int64_t first, int64_t end) {
  struct Counter final : Sink {
    int64_t first = 0, end = 0, sharp = 0;
    void put(const Expected& expected) override {
      for (int64_t i = 0; i < std::ssize(expected.value); ++i) {
        const int64_t flat = expected.first + i;
        sharp += flat >= first && flat < end && expected.slack[i] < 1e-3 * std::abs(expected.value[i]);
      }
    }
  } counter;
  counter.first = first;
  counter.end = end;
  for (int64_t part = 0; part < work.parts; ++part) work.run(part, counter);
  return static_cast<double>(counter.sharp) / static_cast<double>(end - first);
}

TEST(Recurrences, BudgetsStayTightAtTheEndOfALongPrompt) {
  // Each with the input that is shaped like its outputs.
  const std::pair<Recurrence, int> recurrences[] = {
      {ssm_scan, 1}, {wkv6, 1}, {gated_linear_attention, 1}, {wkv7, 3}, {gated_delta_net, 2}, {solve_tri, 1}};
  constexpr int cases = 8;
  for (const auto& [make, like_outputs] : recurrences) {
    double mean = 0;
    const char* name = nullptr;
    for (int seed = 0; seed < cases; ++seed) {
      Case c(seed);
      const ggml_tensor* node = make(c, long_prompt);
      name = ggml_op_name(node->op);
      const int64_t end = ggml_nelements(node->src[like_outputs]);
      mean += sharp_share(plan(*node), end - end / 64, end) / cases;
    }
    EXPECT_GT(mean, 0.4) << name;
  }
}

TEST(Recurrences, AStateIdOutOfRangeHasNoReference) {
  Case c(0);
  const ggml_tensor* node = ssm_scan(c, 2);
  for (const int64_t id : {int64_t{-1}, node->src[0]->ne[3]}) {
    *static_cast<int32_t*>(node->src[6]->data) = static_cast<int32_t>(id);
    EXPECT_THROW(plan(*node), NoReference);
  }
}

}  // namespace
}  // namespace opdiff::testing
