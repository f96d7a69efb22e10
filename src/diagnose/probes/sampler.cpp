#include "diagnose/probes/sampler.h"

#include <algorithm>
#include <bit>

#include "diagnose/probes/order_probe.h"
#include "reference/ggml/rules.h"

namespace opdiff {
namespace {

constexpr int longest_stretch = 64;

uint64_t mixed(uint64_t hash, uint64_t value) { return trace::checksum(std::as_bytes(std::span(&value, 1)), hash); }

template <typename Values>
uint64_t mixed_all(uint64_t hash, const Values& values) {
  return trace::checksum(std::as_bytes(std::span(values)), hash);
}

uint64_t layout_hash(const Op& op) {
  uint64_t hash = mixed_all(mixed_all(0, kernel_of(op)), op.params);
  const auto add = [&](const Tensor& tensor) { hash = mixed_all(mixed_all(hash, tensor.shape), tensor.strides); };
  std::ranges::for_each(op.inputs, add);
  add(op.output);
  return mixed_all(hash, op.output.type->name);
}

uint64_t family_hash(const Op& op) {
  uint64_t hash = mixed_all(0, kernel_of(op));
  for (const Part& input : inputs_of(op)) {
    for (const auto extent : input.layout.shape)
      hash = mixed(hash, 2 * std::bit_width(static_cast<uint64_t>(extent)) + (extent % 32 == 0));
  }
  return hash;
}

// Which earlier results it reads, and whose memory it takes.
uint64_t ties_hash(std::span<const Op> earlier, const Op& op) {
  const Part result = result_of(op);
  const std::vector<Part> inputs = inputs_of(op);
  uint64_t hash = 0;
  for (const Part& input : inputs) hash = 3 * hash + overlap(input, result);
  uint64_t tied = 0;  // A bit for each op that leads to this one.
  std::vector<Part> wanted = inputs;
  for (int back = 1; back < longest_group && back <= std::ssize(earlier); ++back) {
    const Op& other = earlier[earlier.size() - back];
    if (std::ranges::none_of(wanted, [&](const Part& input) { return share_values(input, result_of(other)); }))
      continue;
    tied |= 1U << back;
    for (const Part& input : inputs_of(other)) {
      hash = 3 * hash + overlap(input, result);
      wanted.push_back(input);
    }
  }
  return mixed(hash, tied);
}

}  // namespace

// A shape or a parameter may change at every step, so past a few, ops of about the same size count as one.
uint64_t Sampler::pattern_number(const Op& op, uint64_t layout) {
  constexpr size_t most_in_a_family = 6;
  const uint64_t family = family_hash(op);
  std::unordered_set<uint64_t>& members = families_[family];
  if (members.size() < most_in_a_family) members.insert(layout);
  return members.contains(layout) ? layout : family;
}

void Sampler::add(const Op& op, Worth worth) try {
  if (sample_.failure.empty()) consider(op, worth);
} catch (const std::runtime_error& error) {
  sample_.failure = error.what();
}

void Sampler::consider(const Op& op, Worth worth) {
  Op outline = op;
  outline.output_before = {};
  give_homes(outline, next_home_);
  for_each_tensor(outline, [](Tensor& tensor, const Home&) { tensor.data = nullptr; });
  const uint64_t layout = layout_hash(op);
  const uint64_t pattern = pattern_number(op, layout);
  entries_.push_back({mixed(pattern, ties_hash(graph_, outline)), layout});
  graph_.push_back(std::move(outline));
  const bool was_wanted = still_wanted_-- > 0;
  if (worth == Worth::none) return;

  uint64_t context = 0;
  uint64_t twin = 0;
  for (const Entry& entry : std::span(entries_).last(std::min<size_t>(entries_.size(), 3))) {
    context = mixed(context, entry.likeness);
    twin = mixed(twin, entry.layout);
  }
  const bool is_new = contexts_.insert(context).second;
  const auto [place, is_new_pattern] = patterns_.try_emplace(pattern, sample_.ops.size());
  if ((is_new || was_wanted || is_new_pattern) && !twins_.contains(twin)) {
    Inputs inputs;
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = op.inputs[i] ? spill_.keep(op.inputs[i]) : Spill::Kept();
    twins_[twin] = inputs;
  }
  Entry& entry = entries_.back();
  if (const auto known = twins_.find(twin); known != twins_.end()) entry.inputs = &known->second;
  entry.is_taken = was_wanted;
  if (is_new) {
    still_wanted_ = longest_group - 1;
    for (Entry& near : std::span(entries_).last(std::min<size_t>(entries_.size(), longest_group))) near.is_taken = true;
  }

  if (is_new_pattern) {
    SampledOp& sampled = sample_.ops.emplace_back(Fragment{slice(std::span(&graph_.back(), 1), 0, 1)});
    op_inputs_.push_back(entry.inputs);
    if (worth == Worth::right)
      sampled.right_result = trace::content_hash(std::span(op.output.data, op.output.byte_span()));
  }
  ++sample_.ops[place->second].occurrences;
}

void Sampler::keep_stretch(int begin, int end) {
  if (end - begin < 2) return;
  uint64_t likeness = 0;
  for (int i = begin; i < end; ++i) {
    likeness =
        mixed(mixed(likeness, entries_[i].layout), ties_hash(std::span(graph_).subspan(begin, i - begin), graph_[i]));
  }
  if (!stretches_.insert(likeness).second) return;
  sample_.stretches.push_back({slice(graph_, begin, end, Views::all)});
  std::vector<const Inputs*>& inputs = stretch_inputs_.emplace_back();
  for (int i = begin; i < end; ++i) inputs.push_back(entries_[i].inputs);
}

// Stretches hold only ops that were right, and a wrong order may span any.
void Sampler::check_order() {
  uint64_t order = 0;
  for (size_t i = 0; i < graph_.size(); ++i) order = mixed(mixed(order, entries_[i].likeness), graph_[i].built_at);
  if (!orders_.insert(order).second) return;
  if (std::optional<Finding> finding = find_misorder({graph_})) {
    finding->evidence = {};
    finding->reproducer.remark = "the values of the ops between the two were not kept";
    sample_.misorders.push_back(std::move(*finding));
  }
}

void Sampler::end_graph() {
  check_order();
  int begin = 0;
  for (int i = 0; i < std::ssize(graph_); ++i) {
    const bool is_taken = entries_[i].is_taken && entries_[i].inputs != nullptr;
    if (!is_taken || graph_[i].backend != graph_[begin].backend ||
        !can_follow(std::span(graph_).subspan(begin, i - begin), graph_[i])) {
      keep_stretch(std::exchange(begin, is_taken ? i : i + 1), i);
    } else if (i - begin == longest_stretch) {
      keep_stretch(std::exchange(begin, i - longest_group), i);
    }
  }
  keep_stretch(begin, static_cast<int>(graph_.size()));
  graph_.clear();
  entries_.clear();
  still_wanted_ = 0;
}

Sample Sampler::finish() {
  end_graph();
  const std::shared_ptr<const void> owner = spill_.close();
  const auto fill = [&](Fragment& fragment, std::span<const Inputs* const> inputs) {
    fragment.owners = {owner};
    for (int i = 0; i < fragment.size(); ++i) {
      for (size_t s = 0; s < inputs[i]->size(); ++s) {
        if (Tensor& input = fragment.ops[i].inputs[s]) input.data = spill_.bytes((*inputs[i])[s]);
      }
    }
  };
  for (size_t i = 0; i < sample_.ops.size(); ++i) fill(sample_.ops[i].fragment, std::span(&op_inputs_[i], 1));
  for (size_t i = 0; i < sample_.stretches.size(); ++i) fill(sample_.stretches[i], stretch_inputs_[i]);
  return std::move(sample_);
}

Sample sample_of(OpStream& recording) {
  Sampler sampler;
  sampler.add_files(recording.files());
  const auto add = [&](const Op& op) {
    const auto lacks_values = [](const Tensor& input) { return input && input.data == nullptr; };
    const bool can_run = find_ggml_rule(op) != nullptr && std::ranges::none_of(op.inputs, lacks_values);
    sampler.add(op, can_run ? Sampler::Worth::unjudged : Sampler::Worth::none);
  };
  try {
    for (OpStream::Event event; !std::holds_alternative<Finished>(event = recording.next());) {
      if (std::holds_alternative<GraphBegins>(event)) sampler.end_graph();
      if (const auto* ran = std::get_if<OpRan>(&event)) add(ran->op);
    }
  } catch (const Stopped&) {
    if (recording.running()) add(*recording.running());
  }
  return sampler.finish();
}

}  // namespace opdiff
