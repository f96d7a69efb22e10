// Ops that move elements by their position alone.
#include <numeric>

#include "base/parallel.h"
#include "reference/onnx/rules.h"
#include "reference/onnx/steps.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

Shape first_axes(size_t count) {
  Shape axes(count);
  std::ranges::iota(axes, 0);
  return axes;
}

Results plan_reshape(const Args& a) {
  Shape shape = a[1].integers();
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 0 && !a.flag("allowzero")) shape[d] = a[0].shape.at(d);
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    require_fit(count_of(shape) > 0);
    *open = a[0].size() / count_of(shape);
  }
  return {a[0].reshaped(shape)};
}

Results plan_flatten(const Args& a) {
  const Value& x = a[0];
  const int64_t given = a.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : axis_of(given, x.rank());
  return {x.reshaped({extent_of(x.shape, 0, axis), extent_of(x.shape, axis)})};
}

Results plan_squeeze(const Args& a) {
  const Value& x = a[0];
  Shape axes = a.integers("axes", 1);
  for (int64_t& axis : axes) axis = axis_of(axis, x.rank());
  Shape shape;
  for (int d = 0; d < x.rank(); ++d) {
    if (axes.empty() ? x.shape[d] != 1 : !std::ranges::contains(axes, d)) shape.push_back(x.shape[d]);
  }
  Result result = x.reshaped(shape);
  if (axes.empty() && a.has(1)) result.doubt = "the standard does not say what an empty list of axes means";
  return {result};
}

Results plan_unsqueeze(const Args& a) {
  Shape axes = a.integers("axes", 1);
  for (int64_t& axis : axes) axis = axis_of(axis, a[0].rank() + static_cast<int>(axes.size()));
  std::ranges::sort(axes);
  require_fit(std::ranges::adjacent_find(axes) == axes.end());
  Shape shape = a[0].shape;
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return {a[0].reshaped(shape)};
}

Results plan_transpose(const Args& a) {
  Shape reversed = first_axes(a[0].rank());
  std::ranges::reverse(reversed);
  return {transposed(a[0], a.integers("perm", reversed))};
}

Results plan_shape(const Args& a) {
  const int64_t rank = a[0].rank();
  const auto end_at = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = end_at(a.integer("start", 0));
  const int64_t count = std::max<int64_t>(end_at(a.integer("end", rank)) - start, 0);
  return {Value::of_integers(types::i64, {count}, std::span(a[0].shape).subspan(start, count))};
}

Results plan_concat(const Args& a) {
  std::vector<Value> parts;
  // Exporters join empty tensors of any shape, and backends skip them.
  for (int i = 0; i < a.count(); ++i) {
    if (a[i].size() > 0) parts.push_back(a[i]);
  }
  if (parts.empty()) parts = a.call.inputs;
  return {concatenated(parts, axis_of(a.integer("axis"), parts.at(0).rank()))};
}

Results plan_split(const Args& a) {
  const int axis = axis_of(a.integer("axis", 0), a[0].rank());
  const int64_t length = a[0].shape[axis];
  const int64_t parts = std::ssize(a.call.node.outputs);
  Shape sizes = a.integers("split", 1);
  if (sizes.empty() && parts > 0) {
    sizes.assign(parts, divide_up(length, parts));
    sizes.back() = length - sizes[0] * (parts - 1);
  }
  Results results;
  int64_t first = 0;
  for (const int64_t size : sizes) {
    results.emplace_back(sliced(a[0], axis, first, size));
    first += size;
  }
  require_fit(first == length && std::ssize(sizes) == parts);
  return results;
}

Results plan_slice(const Args& a) {
  const Value& x = a[0];
  const Shape starts = a.integers("starts", 1);
  const Shape ends = a.integers("ends", 2);
  const Shape axes = a.has(3) || a.has("axes") ? a.integers("axes", 3) : first_axes(starts.size());
  const Shape steps = a.has(4) ? a[4].integers() : Shape(starts.size(), 1);
  Shape shape = x.shape;
  Shape strides = strides_of(x.shape);
  int64_t first = 0;
  bool runs_back_to_maximum = false;
  for (size_t i = 0; i < starts.size(); ++i) {
    const int axis = axis_of(axes.at(i), x.rank());
    const int64_t length = shape[axis];
    const int64_t step = std::clamp(steps.at(i), -length - 1, length + 1);
    require_fit(step != 0);
    if (length == 0) continue;
    const auto place = [&](int64_t index, int64_t lowest) {
      return std::clamp(index < 0 ? index + length : index, lowest, step > 0 ? length : length - 1);
    };
    const int64_t start = place(starts[i], 0);
    const int64_t end = place(ends.at(i), step > 0 ? 0 : -1);
    runs_back_to_maximum |= step < 0 && ends[i] >= INT32_MAX;
    shape[axis] = divide_up(std::max<int64_t>(step > 0 ? end - start : start - end, 0), std::abs(step));
    first += start * strides[axis];
    strides[axis] *= step;
  }
  Result result = strided_copy(x, shape, strides, first);
  if (runs_back_to_maximum) result.doubt = "backends differ on a backward slice that ends at the largest integer";
  return {result};
}

Results plan_tile(const Args& a) {
  const Shape repeats = a[1].integers();
  require_fit(std::ssize(repeats) == a[0].rank());
  const Shape own = strides_of(a[0].shape);
  Shape split;
  Shape strides;
  Shape shape;
  for (size_t d = 0; d < repeats.size(); ++d) {
    split.append_range(std::array{repeats[d], a[0].shape[d]});
    strides.append_range(std::array{int64_t{0}, own[d]});
    shape.push_back(count_of(std::span(split).last(2)));
  }
  return {strided_copy(a[0], split, strides).reshaped(shape)};
}

// Where an index outside [0, length) reads from. `length` stands for the constant.
int64_t padding_source(int64_t index, int64_t length, const std::string& mode) {
  if (index >= 0 && index < length) return index;
  if (mode == "constant") return length;
  require_fit(length > 0);
  if (mode == "edge" || length == 1) return std::clamp<int64_t>(index, 0, length - 1);
  if (mode == "wrap") return (index % length + length) % length;
  if (mode != "reflect") throw unknown_mode(mode);
  const int64_t turned = std::abs(index) % (2 * length - 2);
  return turned < length ? turned : 2 * length - 2 - turned;
}

Results plan_pad(const Args& a) {
  Value x = a[0];
  const std::string mode = a.text("mode", "constant");
  const Shape pads = a.integers("pads", 1);
  const Shape axes = a.has(3) ? a[3].integers() : first_axes(x.rank());
  const Value filler = a.has(2) && a[2].size() > 0 ? a[2].reshaped({}) : scalar_of(a.real("value", 0), *x.type);
  require_fit(pads.size() == 2 * axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axis_of(axes[i], x.rank());
    const int64_t before = pads[i];
    const int64_t after = pads[i + axes.size()];
    if (before == 0 && after == 0) continue;
    require_fit(std::max(before, after) < most_elements && std::min(before, after) > -most_elements);
    // Negative pads cut first, so that the other end does not reflect what is gone.
    const int64_t cut = mode == "constant" ? 0 : std::max<int64_t>(-before, 0);
    const int64_t length = mode == "constant" ? x.shape[axis] : x.shape[axis] - cut + std::min<int64_t>(after, 0);
    const int64_t padded = count_of(Shape{x.shape[axis] + before + after});
    Shape sources(padded);
    for (int64_t k = 0; k < padded; ++k) sources[k] = cut + padding_source(k - before - cut, length, mode);
    Shape slab = x.shape;
    slab[axis] = 1;
    const Value extended = concatenated(std::array{x, broadcast(filler, slab)}, axis);
    x = plan_as("Gather", {extended, Value::of_integers(types::i64, {padded}, sources)}, Arithmetic::exact,
                {{"axis", int64_t{axis}}})
            .value;
  }
  return {x};
}

Results plan_depth_to_space(const Args& a) {
  require_fit(a[0].rank() == 4);
  const Shape& s = a[0].shape;
  const int64_t b = a.integer("blocksize");
  require_fit(b > 0 && b <= s[1]);
  const int64_t c = s[1] / (b * b);
  const Value moved = a.text("mode", "DCR") == "DCR"
                          ? transposed(a[0].reshaped({s[0], b, b, c, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
                          : transposed(a[0].reshaped({s[0], c, b, b, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return {moved.reshaped({s[0], c, s[2] * b, s[3] * b})};
}

Results plan_space_to_depth(const Args& a) {
  const Shape& s = a[0].shape;
  const int64_t b = a.integer("blocksize");
  require_fit(a[0].rank() == 4 && b > 0);
  const Value moved = transposed(a[0].reshaped({s[0], s[1], s[2] / b, b, s[3] / b, b}), {0, 3, 5, 1, 2, 4});
  return {moved.reshaped({s[0], s[1] * b * b, s[2] / b, s[3] / b})};
}

Results plan_trilu(const Args& a) {
  const Value& x = a[0];
  const int64_t width = x.shape[axis_of(-1, x.rank())];
  const int64_t height = x.shape[axis_of(-2, x.rank())];
  const int64_t diagonal = a.has(1) ? std::clamp(a.index(1), -height - 1, width + 1) : 0;
  const Value result = Value::copy_of(*x.type, x.shape, x.data);
  const int64_t bytes = x.type->block_bytes;
  const bool is_upper = a.flag("upper", true);
  for (int64_t row = 0; row * width < x.size(); ++row) {
    const int64_t edge = std::clamp<int64_t>(row % height + diagonal + !is_upper, 0, width);
    std::byte* start = result.mutable_data() + row * width * bytes;
    std::fill(is_upper ? start : start + edge * bytes, start + (is_upper ? edge : width) * bytes, std::byte{});
  }
  return {result};
}

Results plan_reverse_sequence(const Args& a) {
  const Value& x = a[0];
  const Shape lengths = a[1].integers();
  const int time = axis_of(a.integer("time_axis", 0), 2);
  const int64_t run = extent_of(x.shape, 2);
  Shape places;
  for (int64_t i = 0; i < x.shape[0] * x.shape[1]; ++i) {
    std::array at{i / x.shape[1], i % x.shape[1]};
    const int64_t length = lengths.at(at[1 - time]);
    require_fit(length >= 0 && length <= x.shape[time]);
    if (at[time] < length) at[time] = length - 1 - at[time];
    places.push_back((at[0] * x.shape[1] + at[1]) * run);
  }
  return {picked(x, x.shape, places)};
}

}  // namespace

NodeRules layout_rules() {
  const std::vector copies{Arithmetic::exact};
  return {
      {"Identity", copies, [](const Args& a) -> Results { return {a.call.inputs.at(0)}; }},
      {"Reshape", copies, plan_reshape},
      {"Flatten", copies, plan_flatten},
      {"Squeeze", copies, plan_squeeze},
      {"Unsqueeze", copies, plan_unsqueeze},
      {"Transpose", copies, plan_transpose},
      {"Shape", copies, plan_shape},
      {"Size", copies,
       [](const Args& a) -> Results { return {Value::of_integers(types::i64, {}, Shape{a[0].size()})}; }},
      {"Concat", copies, plan_concat},
      {"Split", copies, plan_split},
      {"Slice", copies, plan_slice},
      {"Expand", copies,
       [](const Args& a) -> Results { return {broadcast(a[0], broadcast_shape(a[0].shape, a[1].integers()))}; }},
      {"Tile", copies, plan_tile},
      {"Pad", copies, plan_pad},
      {"DepthToSpace", copies, plan_depth_to_space},
      {"SpaceToDepth", copies, plan_space_to_depth},
      {"Trilu ms.Trilu", copies, plan_trilu},
      {"ReverseSequence", copies, plan_reverse_sequence},
  };
}

}  // namespace opdiff::onnx
