// The standard's Attention and RotaryEmbedding, and their relatives in com.microsoft.
#include "reference/onnx/heads.h"
#include "reference/onnx/product.h"
#include "reference/onnx/rules.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

using enum Arithmetic;

void hide_later_keys(Mask& mask, int64_t past) {
  mask.hide(-INFINITY, [=](int64_t, int64_t query, int64_t key) { return key > past + query; });
}

// A row that sees no key is NaN by the formula, and backends give zeros or a mean.
Result unless_blind(Result result, const Mask& mask) {
  if (!mask.terms() || mask.terms().size() == 0) return result;
  const Tensor rows = rows_of(mask.terms(), 3);
  for (int64_t row = 0; row < rows.shape[1]; ++row) {
    if (std::ranges::max(rows.row(row)) < -1e30) result.doubt = "its mask hides every key from some query";
  }
  return result;
}

Results plan_standard(const Args& a) {
  const Type& type = *a[0].type;
  const int64_t key_heads = a.integer("kv_num_heads", 0);
  const Heads keys = Heads::of(a[1], key_heads);
  HeadAttention heads{Heads::of(a[0], a.integer("q_num_heads", 0)), keys.after(a.optional(4)),
                      Heads::of(a[2], key_heads).after(a.optional(5))};
  heads.scale = a.real("scale", 0);
  heads.soft_cap = a.real("softcap", 0);
  const int64_t total = heads.key.tokens();
  if (a.has(3)) {
    const Value hidden = scalar_of(-INFINITY);
    const Value terms = a[3].type == &types::boolean ? plan_as("Where", {a[3], scalar_of(0), hidden}, exact).value
                                                     : Value::of(types::f64, a[3].shape, a[3].values());
    const Shape pads{0, total - terms.shape.at(terms.rank() - 1)};
    heads.mask.add(
        plan_as("Pad", {terms, {}, hidden, Value::of_integers(types::i64, {1}, Shape{-1})}, exact, {{"pads", pads}})
            .value);
  }
  if (a.flag("is_causal")) hide_later_keys(heads.mask, total - keys.tokens());
  if (a.has(6))
    heads.mask.hide(-INFINITY, [lengths = a[6].integers()](int64_t batch, int64_t, int64_t key) {
      return key >= lengths.at(batch);
    });

  Result output = unless_blind(heads.result(type, a.arithmetic, a[0].rank() == 4), heads.mask);
  if (is_half(a.type("softmax_precision", types::f32)) && !is_half(type)) throw unknown_mode("softmax_precision");
  if (heads.soft_cap != 0 && heads.mask.terms())
    output.doubt = "releases of the standard differ on whether the mask comes before the soft cap";
  if (a.flag("is_causal") && a.has(6)) output.doubt = "backends differ on where a causal mask starts in a padded cache";
  Results results{output, heads.key.value, heads.value.value};
  if (a.wants(3)) {
    results.push_back(function_body_rule().plan(a).at(3));
    const int64_t stage = a.integer("qk_matmul_output_mode", 0);
    if (heads.soft_cap != 0 || (heads.mask.terms() && (stage == 1 || stage == 2)))
      results.back().doubt = "releases of the standard differ on what its scores hold";
  }
  return results;
}

// ONNX Runtime's masks of padding: flags for each key, or for each query and key, or each sequence's end and start.
void hide_padding(const Args& a, const Value& given, Mask& mask) {
  if (!given) return;
  const Shape numbers = given.integers();
  const int64_t batches = mask.scores()[0];
  const int64_t queries = given.rank() == 3 ? mask.scores()[2] : 1;
  const int64_t keys = mask.scores()[3];
  const bool is_listed = given.rank() == 1;
  const bool is_known = is_listed ? given.size() == batches || given.size() == 2 * batches
                                  : given.rank() <= 3 && given.size() == batches * queries * keys;
  if (!is_known) throw NoReference("its kind of mask is not supported");
  mask.hide(a.real("mask_filter_value", -10000), [&](int64_t batch, int64_t query, int64_t key) {
    if (!is_listed) return numbers[(batch * queries + query % queries) * keys + key] <= 0;
    return key >= numbers[batch] || (given.size() > batches && key < numbers[batches + batch]);
  });
}

// What Attention and MultiHeadAttention do once they have their heads.
Result attend(const Args& a, HeadAttention& heads, const Value& padding, const Value& bias, int64_t past) {
  heads.scale = a.real("scale", 0);
  hide_padding(a, padding, heads.mask);
  heads.mask.add(bias);
  if (a.flag("unidirectional") && heads.query.tokens() > 1) hide_later_keys(heads.mask, past);
  return unless_blind(heads.result(*a[0].type, a.arithmetic), heads.mask);
}

Results plan_projecting(const Args& a) {
  a.know_only(
      "num_heads unidirectional qkv_hidden_sizes mask_filter_value scale do_rotary rotary_embedding_dim "
      "past_present_share_buffer",
      6);
  if (a.flag("do_rotary") || a.flag("past_present_share_buffer"))
    throw unknown_mode("do_rotary or past_present_share_buffer");
  require_fit(a[0].rank() == 3 && a[1].rank() == 2);
  const Shape sizes = a.integers("qkv_hidden_sizes", Shape(3, a[1].shape[1] / 3));
  std::array<Heads, 3> parts;
  for (int64_t i = 0, first = 0; i < 3; first += sizes.at(i++)) {
    const Result projected =
        product_of(a[0], sliced(a[1], 1, first, sizes.at(i)), a.arithmetic == bfloat16_result ? float32 : a.arithmetic);
    const Value bias = a.has(2) ? sliced(a[2], 0, first, sizes[i]) : Value();
    parts[i] = Heads::of(affine(projected, {}, bias, bias_roundings(a[1].shape[0])), a.integer("num_heads"));
    if (i > 0 && a.has(4)) parts[i] = parts[i].after(item_along(a[4], 0, i - 1));
  }
  HeadAttention heads{parts[0], parts[1], parts[2]};
  Results results{attend(a, heads, a.optional(3), a.optional(5), heads.key.tokens() - heads.query.tokens())};
  if (a.wants(1)) {
    const Heads present{stacked(std::array{parts[1].value, parts[2].value}, 0),
                        std::max(parts[1].error, parts[2].error)};
    results.push_back(present.result(*a[0].type));
  }
  return results;
}

Results plan_multi_head(const Args& a) {
  a.know_only("num_heads unidirectional mask_filter_value scale", 8);
  std::array<Heads, 3> parts;
  for (int64_t i = 0, first = 0; i < 3; ++i) {
    // Packed inputs are [batches, tokens, heads, parts, size].
    const int source = a[0].rank() == 5 ? 0 : i > 0 && a[1].rank() == 5 ? 1 : static_cast<int>(i);
    Value x = a[source];
    if (x.rank() == 5) x = item_along(x, 3, i - source).reshaped({x.shape[0], x.shape[1], x.shape[2] * x.shape[4]});
    // Keys and values that come as heads have had their bias.
    const bool is_biased = a.has(3) && x.rank() == 3;
    parts[i] = Heads::of(is_biased ? plan_as("Add", {x, sliced(a[3], 0, first, x.shape[2])}, float32) : x,
                         a.integer("num_heads"));
    first += x.rank() == 3 ? x.shape[2] : 0;
  }
  HeadAttention heads{parts[0], parts[1].after(a.optional(6)), parts[2].after(a.optional(7))};
  const Result output = attend(a, heads, a.optional(4), a.optional(5), heads.key.tokens() - parts[1].tokens());
  return {output, heads.key.result(*a[0].type), heads.value.result(*a[0].type)};
}

Value table_rows(const Value& table, const Value& positions) {
  return plan_as("Gather", {table, positions}, exact).value;
}

// [batches, tokens], counting up from each batch's start.
Value positions_from(const Shape& starts, int64_t tokens) {
  Shape positions;
  for (const int64_t start : starts) {
    for (int64_t token = 0; token < tokens; ++token) positions.push_back(start + token);
  }
  return Value::of_integers(types::i64, {std::ssize(starts), tokens}, positions);
}

// x is [batches, tokens, heads * size] or [batches, heads, tokens, size], and so is the result.
Result rotate_heads(const Value& x, int64_t heads, const Value& cosines, const Value& sines, bool is_interleaved) {
  const Shape swap{0, 2, 1, 3};
  if (x.rank() == 4) return transposed(rotated(transposed(x, swap), cosines, sines, is_interleaved), swap);
  require_fit(x.rank() == 3 && heads > 0);
  Result result =
      rotated(x.reshaped({x.shape[0], x.shape[1], heads, x.shape[2] / heads}), cosines, sines, is_interleaved);
  result.value.shape = x.shape;
  return result;
}

Results plan_rotary(const Args& a) {
  const Value& x = a[0];
  const bool is_standard = a.call.node.domain.empty();
  if (!is_standard) a.know_only("interleaved num_heads rotary_embedding_dim scale is_packed_batching", 4);
  if (a.real("scale", 1) != 1 || a.flag("is_packed_batching")) throw unknown_mode("scale or is_packed_batching");
  Value positions = a.optional(is_standard ? 3 : 1);
  if (!is_standard && positions.size() == 1) positions = positions_from(positions.integers(), x.shape.at(x.rank() - 2));
  const auto table = [&](int input) { return positions ? table_rows(a[input], positions) : a[input]; };
  const Value cosines = table(is_standard ? 1 : 2);
  const int64_t width = 2 * cosines.shape.at(2);
  const int64_t turned = a.integer("rotary_embedding_dim", 0);
  require_fit(width > 0 && (turned == 0 || turned == width));
  const int64_t heads = a.integer("num_heads", 0) > 0 ? a.integer("num_heads") : x.shape.back() / width;
  return {rotate_heads(x, heads, cosines, table(is_standard ? 2 : 3), a.flag("interleaved"))};
}

// A cache of `room` tokens with each batch's new ones after its past ones. The rest is zeros.
Heads in_cache(const Heads& fresh, const Value& past, const Shape& past_lengths, int64_t room) {
  std::vector<Value> batches;
  for (int64_t batch = 0; batch < std::ssize(past_lengths); ++batch) {
    const Value before =
        past_lengths[batch] > 0 ? sliced(sliced(past, 0, batch, 1), 2, 0, past_lengths[batch]) : Value();
    const Value filled_part = Heads{sliced(fresh.value, 0, batch, 1)}.after(before).value;
    batches.push_back(
        plan_as("Pad", {filled_part}, exact, {{"pads", Shape{0, 0, 0, 0, 0, 0, room - filled_part.shape[2], 0}}})
            .value);
  }
  return {concatenated(batches, 0), fresh.error};
}

// Leaves open each token of a batch from its length on. `row` is the number of elements of one token of one head.
Result open_beyond(Result result, const Shape& lengths, int64_t tokens, int64_t row) {
  if (!result.work) result = listed(*result.value.type, evaluate(result));
  result.work = widened(result.work, [=, batch_size = extent_of(result.value.shape, 1)](const Stretch& s) {
    for (int64_t i = 0; i < std::ssize(s.value); ++i) {
      if ((s.first + i) / row % tokens >= lengths[(s.first + i) / batch_size]) s.slack[i] = any_value;
    }
  });
  return result;
}

Results plan_grouped(const Args& a) {
  a.know_only(
      "num_heads kv_num_heads scale softcap local_window_size do_rotary rotary_interleaved smooth_softmax qk_output",
      12);
  const Type& type = *a[0].type;
  const std::array counts{a.integer("num_heads"), a.integer("kv_num_heads"), a.integer("kv_num_heads")};
  require_fit(a[0].rank() == 3 && counts[0] > 0 && counts[1] > 0 && a[5].size() == a[0].shape[0]);
  const int64_t tokens = a[0].shape[1];
  const bool is_prompt = tokens == a.index(6);
  Shape lengths = a[5].integers();
  Shape past_lengths;
  for (int64_t& length : lengths) {
    ++length;
    past_lengths.push_back(is_prompt ? 0 : length - tokens);
  }
  const int64_t room = std::max(a.index(6), a.has(3) ? a[3].shape.at(2) : 0);
  require_fit(std::ranges::all_of(past_lengths, [&](int64_t past) { return past >= 0 && past + tokens <= room; }));

  const Value positions = a.has(9) ? a[9] : positions_from(past_lengths, tokens);
  std::array<Heads, 3> parts;
  for (int64_t i = 0, first = 0; i < 3; first += counts[i++]) {
    const int64_t size = a[0].shape[2] / (counts[0] + 2 * counts[1]);
    const Value x =
        a.has(1) && a[1].size() > 0 ? a[static_cast<int>(i)] : sliced(a[0], 2, first * size, counts[i] * size);
    const bool rotates = i < 2 && a.flag("do_rotary");
    parts[i] = Heads::of(rotates ? rotate_heads(x, counts[i], table_rows(a[7], positions), table_rows(a[8], positions),
                                                a.flag("rotary_interleaved"))
                                 : x,
                         counts[i]);
  }
  HeadAttention heads{parts[0], in_cache(parts[1], a.optional(3), past_lengths, room),
                      in_cache(parts[2], a.optional(4), past_lengths, room)};
  heads.scale = a.real("scale", 0);
  heads.soft_cap = a.real("softcap", 0);
  heads.sinks = a.has(11) ? a[11] : a.integer("smooth_softmax", 0) == 1 ? filled(types::f32, {counts[0]}, 0) : Value();
  const int64_t window = a.integer("local_window_size", -1);
  heads.mask.hide(-INFINITY, [&](int64_t batch, int64_t query, int64_t key) {
    const int64_t own = past_lengths[batch] + query;
    return key > own || (window > 0 && key <= own - window);
  });
  if (a.has(10))
    heads.mask.add(
        plan_as("Pad", {a[10]}, exact, {{"pads", Shape{0, 0, 0, 0, 0, 0, 0, room - a[10].shape.at(3)}}}).value);

  Results results{open_beyond(heads.result(type, a.arithmetic), lengths, tokens, counts[0] * parts[2].value.shape[3])};
  for (const Heads* cache : {&heads.key, &heads.value})
    results.push_back(open_beyond(cache->result(type), lengths, room, cache->value.shape[3]));
  if (window >= 0 && std::ranges::max(lengths) > window)
    results[0].doubt = "releases of ONNX Runtime differ by one key on the size of its window";
  if (a.has(9) && is_prompt && !is_same(a[9], positions_from(past_lengths, tokens)))
    results[0].doubt = results[1].doubt = "backends differ on whether a prompt follows position_ids";
  return results;
}

}  // namespace

NodeRules attention_rules() {
  const std::vector attending{float32, float16_products, float16_sums, bfloat16_result};
  return {
      {"Attention", attending, plan_standard},
      {"ms.Attention", attending, plan_projecting},
      {"ms.MultiHeadAttention", attending, plan_multi_head},
      {"ms.GroupQueryAttention", attending, plan_grouped},
      {"RotaryEmbedding ms.RotaryEmbedding", {float32}, plan_rotary},
  };
}

}  // namespace opdiff::onnx
