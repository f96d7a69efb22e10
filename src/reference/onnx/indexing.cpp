// Ops that move elements by indices or conditions in another tensor.
#include <map>
#include <numeric>
#include <utility>

#include "reference/onnx/rules.h"
#include "reference/onnx/steps.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

int64_t checked_index(int64_t index, int64_t length) {
  if (index < -length || index >= length) throw NoReference("one of its indices is out of range");
  return index < 0 ? index + length : index;
}

Value gathered(const Value& x, int axis, const Shape& indices, const Shape& index_shape) {
  Shape shape(x.shape.begin(), x.shape.begin() + axis);
  shape.append_range(index_shape);
  shape.append_range(std::span(x.shape).subspan(axis + 1));
  const int64_t length = x.shape[axis];
  const int64_t run = extent_of(x.shape, axis + 1);
  Shape places;
  for (int64_t outer = 0, count = extent_of(x.shape, 0, axis); outer < count; ++outer) {
    for (const int64_t index : indices) places.push_back((outer * length + checked_index(index, length)) * run);
  }
  return picked(x, shape, places);
}

// For each index, the flat place that it names when it replaces its own position along `axis`.
Shape element_places(const Args& a) {
  const Value& x = a[0];
  const Value& indices = a[1];
  const int axis = axis_of(a.integer("axis", 0), x.rank());
  require_fit(indices.rank() == x.rank());
  const Shape strides = strides_of(x.shape);
  Shape places = indices.integers();
  Shape at(x.rank());
  for (int64_t& place : places) {
    const int64_t index = std::exchange(place, 0);
    for (int d = 0; d < x.rank(); ++d) place += checked_index(d == axis ? index : at[d], x.shape[d]) * strides[d];
    advance(at, indices.shape);
  }
  return places;
}

struct Slices {
  Shape places;  // Where each starts.
  Shape shape;   // Of all of them together.
};

// The last dimension of the indices holds coordinates, which follow those of the batch.
Slices named_slices(const Args& a) {
  const Value& x = a[0];
  const Value& indices = a[1];
  const int64_t batch_rank = a.integer("batch_dims", 0);
  const int64_t depth = indices.shape[axis_of(-1, indices.rank())];
  require_fit(batch_rank >= 0 && batch_rank < indices.rank() && batch_rank + depth <= x.rank());
  const int batch = static_cast<int>(batch_rank);
  Slices slices{{}, Shape(indices.shape.begin(), indices.shape.end() - 1)};
  const int64_t count = count_of(slices.shape);
  const int64_t per_batch = extent_of(slices.shape, batch);
  const Shape strides = strides_of(x.shape);
  const Shape numbers = indices.integers();
  for (int64_t i = 0; i < count; ++i) {
    int64_t place = i / per_batch * extent_of(x.shape, batch);
    for (int64_t d = 0; d < depth; ++d)
      place += checked_index(numbers[i * depth + d], x.shape[batch + d]) * strides[batch + d];
    slices.places.push_back(place);
  }
  slices.shape.append_range(std::span(x.shape).subspan(batch + depth));
  return slices;
}

// Where several updates go to one place, it may end up with any of them.
Value overwritten(const Args& a, const Value& updates, const Shape& places) {
  const Value& x = a[0];
  const Value result = Value::copy_of(*x.type, x.shape, x.data);
  const Value claimed = a.claimed(0, *x.type, x.shape);
  const int64_t width = x.type->block_bytes;
  for (const bool follows_backend : {false, true}) {
    for (size_t i = 0; i < places.size() && (claimed || !follows_backend); ++i) {
      const std::byte* update = updates.data + i * width;
      if (!follows_backend || std::equal(update, update + width, claimed.data + places[i] * width))
        std::copy_n(update, width, result.mutable_data() + places[i] * width);
    }
  }
  return result;
}

// `places` has one for each element of the updates.
Results scattered(const Args& a, const Shape& places) {
  const Value& x = a[0];
  const Value& updates = a[2];
  require_fit(updates.type == x.type && updates.size() == std::ssize(places));
  const std::string reduction = a.text("reduction", "none");
  if (reduction == "none") return {overwritten(a, updates, places)};
  if (reduction == "max" || reduction == "min") {
    const Value both = concatenated(std::array{x.reshaped({x.size()}), updates.reshaped({updates.size()})}, 0);
    const std::vector<long double> keys = keys_of(both);
    Shape sources(x.size());
    std::ranges::iota(sources, 0);
    for (int64_t i = x.size(); const int64_t place : places) {
      if (reduction == "max" ? keys[i] > keys[sources[place]] : keys[i] < keys[sources[place]]) sources[place] = i;
      ++i;
    }
    Result result = picked(both, x.shape, sources);
    if (std::ranges::any_of(keys, [](long double key) { return std::isnan(key); }))
      result.doubt = "its inputs hold NaN";
    return {result};
  }
  if (reduction != "add" && reduction != "mul") throw unknown_mode(reduction);
  const bool adds = reduction == "add";
  if (is_integer(x)) {
    Shape numbers = x.integers();
    for (size_t i = 0; const uint64_t update : updates.integers()) {
      int64_t& number = numbers[places[i++]];
      number = static_cast<int64_t>(adds ? number + update : number * update);
    }
    return {Value::of_integers(*x.type, x.shape, numbers)};
  }
  // In any order, each step rounds a partial result that is no larger than the magnitudes together.
  std::vector<Estimate> totals;
  for (const double value : x.values()) totals.push_back({value, std::abs(value)});
  Shape steps(totals.size());
  for (size_t i = 0; const double update : updates.values()) {
    ++steps[places[i]];
    Estimate& total = totals[places[i++]];
    total = adds ? Estimate{total.value + update, total.slack + std::abs(update)}
                 : Estimate{total.value * update, total.slack * std::abs(update)};
  }
  for (size_t i = 0; i < totals.size(); ++i) totals[i].slack *= static_cast<double>(steps[i]) * step_roundoff(*x.type);
  return {listed(*x.type, x.shape, totals)};
}

Results plan_scatter_slices(const Args& a) {
  const Slices slices = named_slices(a);
  require_fit(slices.shape == a[2].shape);
  Shape places(a[2].size());
  const size_t run = places.empty() ? 1 : places.size() / slices.places.size();
  for (size_t i = 0; i < places.size(); ++i) places[i] = slices.places[i / run] + static_cast<int64_t>(i % run);
  return scattered(a, places);
}

Results plan_tensor_scatter(const Args& a) {
  const Value& cache = a[0];
  const Value& update = a[1];
  const int axis = axis_of(a.integer("axis", -2), cache.rank());
  Shape shape = update.shape;
  const int64_t length = shape.at(axis) = cache.shape[axis];
  require_fit(axis > 0 && shape == cache.shape && update.type == cache.type && update.shape[axis] <= length);
  const Shape starts = a.has(2) ? a[2].integers() : Shape(shape[0]);
  const bool is_circular = a.text("mode", "linear") == "circular";
  const Shape strides = strides_of(shape);
  Shape places(update.size());
  Shape at(shape.size());
  for (int64_t& place : places) {
    require_fit(starts.at(at[0]) >= 0 && starts[at[0]] < most_elements);
    const int64_t row = starts[at[0]] + at[axis];
    place = std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0}) +
            (checked_index(is_circular ? row % length : row, length) - at[axis]) * strides[axis];
    advance(at, update.shape);
  }
  return {overwritten(a, update, places)};
}

Results plan_compress(const Args& a) {
  const Value x = a.has("axis") ? a[0] : a[0].reshaped({a[0].size()});
  Shape kept;
  for (int64_t i = 0; const int64_t flag : a[1].integers()) {
    if (flag != 0) kept.push_back(i);
    ++i;
  }
  return {gathered(x, axis_of(a.integer("axis", 0), x.rank()), kept, {std::ssize(kept)})};
}

Results plan_non_zero(const Args& a) {
  const Value& x = a[0];
  Shape found;
  int64_t count = 0;
  Shape at(x.rank());
  for (const double value : x.values()) {
    if (value != 0) found.append_range(at);
    count += value != 0;
    advance(at, x.shape);
  }
  Result result = transposed(Value::of_integers(types::i64, {count, x.rank()}, found), {1, 0});
  if (x.rank() == 0) result.doubt = "backends differ on the result's shape for a scalar";
  return {result};
}

Results plan_one_hot(const Args& a) {
  const int64_t depth = a.index(1);
  Shape shape = a[0].shape;
  shape.push_back(depth);
  require_fit(a[2].size() == 2);
  Shape places(count_of(shape));
  for (int64_t row = 0; const int64_t index : a[0].integers()) {
    if (index >= (a.opset() < 11 ? 0 : -depth) && index < depth) places[row * depth + checked_index(index, depth)] = 1;
    ++row;
  }
  const int rank = a[0].rank() + 1;
  Result result = transposed(picked(a[2], shape, places),
                             inverse_order(order_with_last(axis_of(a.integer("axis", -1), rank), rank)));
  if (a.opset() < 11 && std::ranges::any_of(a[0].integers(), [](int64_t index) { return index < 0; }))
    result.doubt = "backends differ on negative indices before opset 11";
  return {result};
}

Results plan_unique(const Args& a) {
  const Value x = a.has("axis") ? a[0] : a[0].reshaped({a[0].size()});
  const int axis = axis_of(a.integer("axis", 0), x.rank());
  std::map<std::vector<long double>, Shape> places_by_content;
  for (int64_t i = 0; i < x.shape[axis]; ++i) {
    const std::vector<long double> content = keys_of(sliced(x, axis, i, 1));
    if (std::ranges::any_of(content, [](long double key) { return std::isnan(key); }))
      throw NoReference("its inputs hold NaN");
    places_by_content[content].push_back(i);
  }
  std::vector<Shape> groups;
  groups.reserve(places_by_content.size());
  for (auto& [content, places] : places_by_content) groups.push_back(std::move(places));
  if (!a.flag("sorted", true)) std::ranges::sort(groups);
  Shape firsts;
  Shape counts;
  Shape inverse(x.shape[axis]);
  for (const Shape& places : groups) {
    for (const int64_t place : places) inverse[place] = std::ssize(firsts);
    firsts.push_back(places[0]);
    counts.push_back(std::ssize(places));
  }
  const auto list = [](const Shape& numbers) { return Value::of_integers(types::i64, {std::ssize(numbers)}, numbers); };
  return {gathered(x, axis, firsts, {std::ssize(firsts)}), list(firsts), list(inverse), list(counts)};
}

}  // namespace

NodeRules indexing_rules() {
  using enum Arithmetic;
  return {
      {"Gather",
       {exact},
       [](const Args& a) -> Results {
         return {gathered(a[0], axis_of(a.integer("axis", 0), a[0].rank()), a[1].integers(), a[1].shape)};
       }},
      {"GatherElements",
       {exact},
       [](const Args& a) -> Results { return {picked(a[0], a[1].shape, element_places(a))}; }},
      {"GatherND",
       {exact},
       [](const Args& a) -> Results {
         const Slices slices = named_slices(a);
         return {picked(a[0], slices.shape, slices.places)};
       }},
      {"Scatter ScatterElements", {float32}, [](const Args& a) { return scattered(a, element_places(a)); }},
      {"ScatterND", {float32}, plan_scatter_slices},
      {"TensorScatter", {exact}, plan_tensor_scatter},
      {"Compress", {exact}, plan_compress},
      {"NonZero", {exact}, plan_non_zero},
      {"OneHot", {exact}, plan_one_hot},
      {"Unique", {exact}, plan_unique},
  };
}

}  // namespace opdiff::onnx
