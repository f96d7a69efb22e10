// Ops on sequences and optionals.
#include "reference/onnx/rules.h"
#include "tensor/arrange.h"

namespace opdiff::onnx {
namespace {

const Value& sequence_of(const Args& a) {
  require_fit(a.has(0) && a.call.inputs[0].is_sequence);
  return a.call.inputs[0];
}

// `room` is 1 where the place may be the end.
int64_t place_of(const Args& a, int input, int64_t room) {
  const int64_t count = std::ssize(sequence_of(a).items);
  const int64_t place = a.has(input) ? a.index(input) : count + room - 1;
  if (place < -count || place >= count + room) throw NoReference("its position is out of range");
  return place < 0 ? place + count : place;
}

Results plan_insert(const Args& a) {
  std::vector<Value> items = sequence_of(a).items;
  items.insert(items.begin() + place_of(a, 2, 1), a[1]);
  return {Value::sequence(*a[1].type, std::move(items))};
}

Results plan_erase(const Args& a) {
  std::vector<Value> items = sequence_of(a).items;
  items.erase(items.begin() + place_of(a, 1, 0));
  return {Value::sequence(*sequence_of(a).type, std::move(items))};
}

Results plan_split(const Args& a) {
  const Value& x = a[0];
  const int axis = axis_of(a.integer("axis", 0), x.rank());
  const bool drops_axis = !a.has(1) && !a.flag("keepdims", true);
  const bool lists_sizes = a.has(1) && a[1].rank() > 0;
  const Shape sizes = a.has(1) ? a[1].integers() : Shape{1};
  require_fit(lists_sizes || sizes[0] > 0);
  std::vector<Value> items;
  for (int64_t first = 0; lists_sizes ? items.size() < sizes.size() : first < x.shape[axis];) {
    const int64_t size = lists_sizes ? sizes[items.size()] : std::min(sizes[0], x.shape[axis] - first);
    items.push_back(drops_axis ? item_along(x, axis, first) : sliced(x, axis, first, size));
    first += size;
  }
  return {Value::sequence(*x.type, std::move(items))};
}

Results plan_concat(const Args& a) {
  const std::vector<Value>& items = sequence_of(a).items;
  const bool is_new = a.flag("new_axis");
  const int axis = axis_of(a.integer("axis"), items.at(0).rank() + is_new);
  return {is_new ? stacked(items, axis) : concatenated(items, axis)};
}

Results content(const Args& a, bool is_optional) {
  require_fit(is_optional || a.has(0));
  Value value = a.has(0) ? a.call.inputs[0] : Value();
  value.is_optional = is_optional;
  return {value};
}

}  // namespace

NodeRules sequence_rules() {
  const std::vector copies{Arithmetic::exact};
  return {
      {"SequenceEmpty", copies,
       [](const Args& a) -> Results { return {Value::sequence(a.type("dtype", types::f32), {})}; }},
      {"SequenceConstruct", copies,
       [](const Args& a) -> Results { return {Value::sequence(*a[0].type, a.call.inputs)}; }},
      {"SequenceInsert", copies, plan_insert},
      {"SequenceErase", copies, plan_erase},
      {"SequenceAt", copies, [](const Args& a) -> Results { return {sequence_of(a).items[place_of(a, 1, 0)]}; }},
      {"SequenceLength", copies,
       [](const Args& a) -> Results {
         return {Value::of_integers(types::i64, {}, Shape{std::ssize(sequence_of(a).items)})};
       }},
      {"SplitToSequence", copies, plan_split},
      {"ConcatFromSequence", copies, plan_concat},
      {"Optional", copies, [](const Args& a) { return content(a, true); }},
      {"OptionalGetElement", copies, [](const Args& a) { return content(a, false); }},
      {"OptionalHasElement", copies,
       [](const Args& a) -> Results { return {Value::of_integers(types::boolean, {}, Shape{a.has(0)})}; }},
  };
}

}  // namespace opdiff::onnx
