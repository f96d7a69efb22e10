#include "judge/chain.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "base/parallel.h"
#include "graph/parts.h"
#include "reference/shapes.h"
#include "tensor/bytes.h"

namespace opdiff {
namespace {

Spread evaluate(const Op& op, const ChainLink& link) {
  struct Collector final : Sink {
    void put(const Expected& expected) override {
      require_fit(expected.first >= 0 && expected.first + expected.value.size() <= spread.value.size());
      std::ranges::copy(expected.value, spread.value.begin() + expected.first);
      std::ranges::copy(expected.slack, spread.slack.begin() + expected.first);
      std::ranges::copy(expected.noise, spread.noise.begin() + expected.first);
    }
    Spread spread;
  } collector;
  const Work work = link.rule->plan(op, link.arithmetic);
  const std::vector<double> zeros(op.output.size());
  collector.spread = {zeros, zeros, zeros, work.gain_allowance};
  parallel_for(work.parts, [&](int64_t part, int) { work.run(part, collector); });
  return std::move(collector.spread);
}

// An op that mixes a row's elements can leave any one of them unmoved by chance, so each gets a share of the row's.
void raise_to_row(std::span<double> row, double share, bool holds_indices) {
  double squares = 0;
  for (const double effect : row) squares += std::isfinite(effect) ? effect * effect : 0;
  const double floor = holds_indices ? (squares > 0 ? any_value : 0) : share * std::sqrt(squares / std::ssize(row));
  for (double& effect : row) effect = std::max(effect, floor);
}

}  // namespace

bool Chain::is_whole(int index) const {
  return links_[index].fused && !std::ranges::contains(links_[index].visible, false);
}

std::vector<int> Chain::makers(int index, int input) const {
  const Op& op = *links_[index].op;
  std::vector<int> found;
  for (int maker = 0; maker < index && op.inputs[input]; ++maker) {
    if (share_values(result_of(*links_[maker].op), part_of(op.inputs[input], op.input_homes[input])))
      found.push_back(maker);
  }
  return found;
}

std::vector<std::byte> Chain::result_bytes(int maker, Move move) {
  const ChainLink& link = links_[maker];
  const Tensor& layout = link.op->output;
  if (is_whole(maker)) return {link.fused.data, link.fused.data + layout.byte_span()};
  if (layout.type->is_quantised()) throw NoReference("a quantised result in it cannot be seen");
  const Spread& spread = expected(maker);
  std::vector<double> values = spread.value;
  const std::vector<double> seen = link.fused ? link.fused.values() : std::vector<double>();
  std::minstd_rand random(++pushes_);
  for (size_t i = 0; i < values.size(); ++i) {
    if (link.fused && link.visible[i]) {
      values[i] = seen[i];
    } else if (layout.type->kind == Type::Kind::integer) {
      if (spread.slack[i] > 0 && !link.fused) throw NoReference("indices in it that cannot be seen are near a tie");
    } else if (move.push != Push::none && std::isfinite(values[i])) {
      // A whole step of the type, for its own rounding, and so that the move survives being stored.
      const double step = move.budget == &Spread::slack ? 2 * layout.type->roundoff * std::abs(values[i]) : 0;
      const bool is_up = move.push == Push::random
                             ? random() % 1024 < 512
                             : move.push == Push::up || (move.push == Push::outward && values[i] > 0);
      values[i] += (is_up ? 1 : -1) * ((spread.*move.budget)[i] + step);
    }
  }
  return encode(layout, values);
}

std::vector<std::byte> Chain::input_bytes(int index, int input, Move move) {
  const Op& op = *links_[index].op;
  const Tensor& tensor = op.inputs[input];
  std::vector<std::byte> bytes(tensor.data, tensor.data + tensor.byte_span());
  for (const int maker : makers(index, input)) {
    const Op& made = *links_[maker].op;
    const std::vector<std::byte> result = result_bytes(maker, move);
    const int64_t shift = made.output_home.address - op.input_homes[input].address;
    for_each_run(made.output, [&](int64_t offset, int64_t size) {
      const int64_t begin = std::max<int64_t>(offset + shift, 0);
      const int64_t end = std::min(offset + shift + size, std::ssize(bytes));
      if (begin < end) std::memcpy(&bytes[begin], &result[begin - shift], end - begin);
    });
  }
  return bytes;
}

void Chain::carry(const Op& op, int index, int input, std::vector<double> Spread::* budget, Spread& spread) {
  using enum Push;
  const bool is_slack = budget == &Spread::slack;
  const bool holds_indices = op.output.type->kind == Type::Kind::integer;
  // Two keys swap only if they move toward each other, as one random move in four has them do.
  std::vector<Push> pushes(holds_indices ? 32 : 2, random);
  if (is_slack) pushes.append_range(std::array{up, down, outward});
  std::vector<double> effects(spread.value.size());
  for (const Push push : pushes) {
    Op moved = op;
    const std::vector<std::byte> bytes = input_bytes(index, input, {push, budget});
    moved.inputs[input].data = bytes.data();
    const std::vector<double> values = evaluate(moved, links_[index]).value;
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i] != spread.value[i]) effects[i] = std::max(std::abs(values[i] - spread.value[i]), effects[i]);
    }
  }
  const int64_t width = op.output.shape[0];
  for (int64_t first = 0; first < std::ssize(effects); first += width) {
    raise_to_row(std::span(effects).subspan(first, width), is_slack ? 3 : 1, holds_indices);
  }
  std::vector<double>& total = holds_indices ? spread.slack : spread.*budget;
  for (size_t i = 0; i < effects.size(); ++i) total[i] = std::min(total[i] + effects[i], any_value);
}

const Spread& Chain::expected(int index) {
  if (const auto known = known_.find(index); known != known_.end()) return known->second;
  const ChainLink& link = links_[index];
  Op op = *link.op;
  if (link.fused) op.output = link.fused;  // Ties are settled by what the backend chose.
  std::array<std::vector<std::byte>, std::tuple_size_v<decltype(op.inputs)>> inputs;
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (!makers(index, input).empty()) op.inputs[input].data = (inputs[input] = input_bytes(index, input, {})).data();
  }
  Spread spread = evaluate(op, link);
  for (int input = 0; input < std::ssize(inputs); ++input) {
    bool is_uncertain = false;
    bool is_noisy = false;
    for (const int maker : makers(index, input)) {
      if (is_whole(maker) || links_[maker].op->output.type->kind == Type::Kind::integer) continue;
      is_uncertain = true;
      is_noisy |= std::ranges::any_of(expected(maker).noise, [](double noise) { return noise > 0; });
      spread.gain_allowance += 2 * expected(maker).gain_allowance;  // A square doubles a gain.
    }
    if (is_uncertain) carry(op, index, input, &Spread::slack, spread);
    if (is_noisy) carry(op, index, input, &Spread::noise, spread);
  }
  return known_[index] = std::move(spread);
}

}  // namespace opdiff
