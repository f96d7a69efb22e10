#include "diagnose/symptoms.h"

#include <algorithm>
#include <format>
#include <numeric>

#include "base/text.h"

namespace opdiff {
namespace {

constexpr std::array<std::string_view, 4> dimension_nouns{"column", "row", "plane", "batch"};
constexpr std::array<std::string_view, 4> dimension_plurals{"columns", "rows", "planes", "batches"};

// Fewer wrong elements than this can share a gain or an offset by chance.
constexpr int64_t fewest_for_a_trend = 8;

// The largest power of two that the tail starts on and does not fill, or 0.
int64_t partial_tile(int64_t first, int64_t extent) {
  const int64_t tile = first & -first;
  return tile >= 4 && extent - first < tile ? tile : 0;
}

// Empty if the wrong indices of this dimension show no pattern.
std::string describe_indices(int dimension, const std::vector<bool>& touched) {
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < std::ssize(touched); ++i) {
    if (touched[i]) indices.push_back(i);
  }
  const int64_t count = std::ssize(indices);
  const int64_t extent = std::ssize(touched);
  const int64_t first = indices.front();
  const int64_t last = indices.back();
  if (count == extent) return {};
  if (count == 1)
    return std::format("{} {}{}", dimension_nouns[dimension], first, last == extent - 1 ? " (the last)" : "");

  const std::string_view plural = dimension_plurals[dimension];
  int64_t stride = 0;
  for (const int64_t index : indices) stride = std::gcd(stride, index - first);
  const bool is_regular = (last - first) / stride + 1 == count;
  if (is_regular && stride == 1) {
    std::string text = std::format("{} {}..{}", plural, first, last);
    if (last != extent - 1) return text;
    const int64_t tile = partial_tile(first, extent);
    return text + (tile != 0 ? " (the last partial tile)" : first == 1 ? " (all but the first)" : " (the tail)");
  }
  if (stride > 1 && count >= 4 && (is_regular || count >= 16)) {
    return std::format("{} {}, {}, ... {} (a stride of {})", plural, first, indices[1], last, stride);
  }
  return count * 2 > extent ? "" : std::format("{} of {} {}", count, extent, plural);
}

std::string describe_place(const Misfits& misfits, int64_t size) {
  if (misfits.count == 1) return "in a single element";
  std::vector<std::string> limits;
  for (int d = 0; d < 4; ++d) {
    if (std::string limit = describe_indices(d, misfits.touched[d]); !limit.empty()) limits.push_back(std::move(limit));
  }
  const std::string share = std::format("{} of {} elements", misfits.count, size);
  if (!limits.empty()) return std::format("only in {}: {}", joined(limits, " and "), share);
  return (misfits.count * 2 > size ? "everywhere: " : "here and there: ") + share;
}

std::string describe_gain(double gain) {
  const std::string text = std::format("a constant gain of {:.6g}", gain);
  return std::abs(gain - 1) < 0.5 ? std::format("{} ({:+.2g}%)", text, 100 * (gain - 1)) : text;
}

std::string describe_look(const Misfits& misfits, const Type& type) {
  const std::string subject = misfits.count == 1 ? "it is" : "every wrong value is";
  const auto all = [&](int64_t count) { return count == misfits.count; };
  if (all(misfits.zero)) return subject + (all(misfits.stale) ? " 0, perhaps never written" : " 0");
  if (all(misfits.stale)) return subject + " stale: what the memory held before the op ran";
  if (all(misfits.nan)) return subject + " NaN";
  if (all(misfits.infinite)) return subject + " infinite";
  if (misfits.nan + misfits.infinite > 0)
    return std::format("{} of them NaN or infinite", misfits.nan + misfits.infinite);
  if (misfits.count >= fewest_for_a_trend) {
    if (all(misfits.toward_zero))
      return std::format("{} cut toward 0 instead of rounded to the nearest {}", subject, type.name);
    if (!misfits.gain.empty()) return subject + " off by " + describe_gain(misfits.gain.middle());
    const double offset = misfits.offset.middle();
    if (!misfits.offset.empty() && std::abs(offset) > 10 * misfits.worst.tolerance) {
      return std::format("{} off by a constant {:+.4g}", subject, offset);
    }
    if (misfits.stretches_have_gains && misfits.count >= fewest_for_a_trend * misfits.stretches) {
      return "each row is off by a gain of its own";
    }
  }
  const double share = std::sqrt(misfits.error_squares / misfits.expected_squares);
  if (misfits.count == 1 || !std::isfinite(share) || type.kind == Type::Kind::integer) return {};
  return share < 0.5 ? std::format("they are off by about {:.2g}%", 100 * share)
                     : "they bear little likeness to the right values";
}

void describe_excess(const Excess& excess, Finding& finding) {
  using enum Excess::Kind;
  finding.where = excess.kind == row      ? std::format("in row {}", excess.index)
                  : excess.kind == column ? std::format("in column {}", excess.index)
                                          : "everywhere";
  finding.look = "no value is far off, but together they show " +
                 (excess.kind == gain ? describe_gain(excess.size)
                                      : std::format("{:.1f} times the error that rounding explains", excess.size));
}

}  // namespace

Finding finding_at(const Op& op, FaultKind kind) {
  Finding finding{kind, op.backend, op.step, op.op, op.variant, op.name, signature(op)};
  finding.group = op.group;
  finding.source = op.source;
  if (op.inputs[0]) finding.first_input_types.emplace(op.inputs[0].type->name);
  return finding;
}

Finding finding_at(std::span<const Op> ops, FaultKind kind) {
  Finding finding = finding_at(ops.front(), kind);
  for (const Op& op : ops.size() > 1 ? ops : ops.first(0)) {
    finding.members.push_back({op.op, op.variant, op.name, signature(op), op.group, op.source});
  }
  return finding;
}

std::string group_name(std::span<const Op> ops) {
  std::vector<std::string> names;
  for (const Op& op : ops) names.push_back(full_op_name(op));
  return joined(names, " + ");
}

std::string group_name(const Finding& finding, const char* separator) {
  std::vector<std::string> names;
  for (const NamedOp& member : finding.ops()) names.push_back(full_op_name(member.op, member.variant));
  return joined(names, separator);
}

Finding describe_stray(const Op& op, const Stray& stray) {
  using enum Stray::Place;
  Finding finding = finding_at(op, FaultKind::stray_write);
  finding.look =
      "it changes " + counted(stray.bytes, "byte") +
      (stray.place == input     ? std::format(" of its input {}", stray.input)
       : stray.place == between ? " between the rows of its result"
                                : std::format(", up to {} {} its result", stray.distance,
                                              stray.place == after ? "past the end of" : "before the start of"));
  return finding;
}

Finding describe_stop(const Fragment& ops, const Stopped& stop) {
  Finding finding = finding_at(ops.ops, fault_kind(stop));
  finding.look = stop.what();
  finding.evidence = ops;
  return finding;
}

Finding describe_group_fault(const Fragment& alone, int index, const Tensor& fused, const Judgement& judgement) {
  Op op = alone.ops[index];
  op.output = fused;
  const Finding values = describe_fault(op, judgement);
  Finding finding = finding_at(alone.ops, FaultKind::fusion);
  finding.where = std::format("in {}, {}", op.name, values.where);
  finding.look = values.look;
  finding.wrong_elements = values.wrong_elements;
  finding.worst = values.worst;
  finding.arithmetic = values.arithmetic;
  finding.evidence = alone;
  finding.wrong_op = index;
  return finding;
}

Finding describe_fault(const Op& op, const Judgement& judgement) {
  const Misfits& misfits = judgement.misfits;
  Finding finding = finding_at(op, misfits.nan + misfits.infinite > 0 ? FaultKind::non_finite : FaultKind::wrong_value);
  finding.arithmetic = judgement.arithmetic;
  finding.wrong_elements = misfits.count;
  finding.is_backends_fault = judgement.outcome == Judgement::Outcome::wrong;
  if (judgement.excess) {
    describe_excess(*judgement.excess, finding);
    if (judgement.excess->kind == Excess::Kind::gain) finding.symptom = Symptom::gain;
  } else {
    if (misfits.count == misfits.zero || misfits.count == misfits.stale) {
      finding.symptom = Symptom::unwritten;
    } else if (misfits.count >= fewest_for_a_trend && !misfits.gain.empty()) {
      finding.symptom = Symptom::gain;
    }
    finding.where = describe_place(misfits, op.output.size());
    finding.look = describe_look(misfits, *op.output.type);
  }
  const Element& worst = judgement.excess ? judgement.excess->worst : misfits.worst;
  const Dims at = position(op.output.shape, worst.flat);
  finding.worst = {{at.begin(), at.begin() + rank(op.output.shape)}, worst.actual, worst.expected, worst.tolerance};
  return finding;
}

}  // namespace opdiff
