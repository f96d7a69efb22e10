#include "engines/replay/trials.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/parallel.h"
#include "engines/ggml/stray_watch.h"
#include "engines/replay/backends.h"
#include "graph/fragment.h"
#include "tensor/bytes.h"

namespace opdiff {
namespace {

using records::Placed;

// Otherwise its gaps hold another tensor's values.
bool lies_alone(const Op& op, int input) {
  const Part part = part_of(op.inputs[input], op.input_homes[input]);
  return !overlap(part, result_of(op)) &&
         std::ranges::count_if(inputs_of(op), [&](const Part& other) { return overlap(part, other); }) == 1;
}

}  // namespace

Trials::Trials(const records::Mount& mount, Mapping shared_memory)
    : shared_memory_(std::move(shared_memory)), backend_(backend_named(mount.device)), inputs_end_(mount.used_bytes) {
  const auto locate = [&](const Placed& placed) { return tensor_in(shared_memory_, placed); };
  for (const records::OpBegins& op : mount.ops) ops_.push_back(from_record(op, locate));
}

records::Mounted Trials::mounted() const {
  records::Mounted answer{ggml_backend_name(backend_)};
  const BuiltGraph graph(ops_);
  for (int i = 0; i < std::ssize(ops_); ++i) answer.refusals.push_back(graph.refusal(i, backend_));
  return answer;
}

records::TrialDone Trials::run(const Trial& trial) {
  const std::vector<Op> ops = slice(ops_, trial.begin, trial.end);
  const int count = trial.end - trial.begin;
  if (!memory_ || planned_ != std::pair(trial.begin, trial.end)) {
    planned_ = {trial.begin, trial.end};
    memory_.emplace(backend_, trial.fill);
    for (const Op& op : ops) memory_->plan(op);
  }
  memory_->reset(trial.fill);
  set_threads(backend_, trial.threads);
  filled_inputs_.clear();
  used_ = inputs_end_;

  std::vector<int> starts(trial.returns_all ? count : 1);
  std::ranges::iota(starts, 0);
  for (const int cut : trial.cuts) starts.push_back(cut - trial.begin);
  starts.push_back(count);
  // A backend may clear a tensor's padding when it first meets it, so all are located before any is uploaded.
  std::vector<BuiltGraph> graphs;
  std::vector<const ggml_tensor*> nodes;
  for (size_t g = 0; g + 1 < starts.size(); ++g) {
    BuiltGraph& graph = graphs.emplace_back(slice(ops, starts[g], starts[g + 1]));
    graph.locate(*memory_);
    for (int i = 0; i < starts[g + 1] - starts[g]; ++i) nodes.push_back(&graph.node(i));
  }
  for (int i = 0; i < count; ++i) {
    upload_inputs(ops[i], *nodes[i], count == 1 ? std::optional(std::byte{trial.fill}) : std::nullopt);
    memory_->set_held(ops[i].output, ops[i].output_home, true);
  }

  records::TrialDone done;
  if (trial.returns_all) {
    for (int i = 0; i < count; ++i) {
      std::vector<Placed>& inputs = done.inputs.emplace_back(GGML_MAX_SRC);
      for (int s = 0; s < GGML_MAX_SRC; ++s) {
        if (ops[i].inputs[s]) inputs[s] = copy_out(*nodes[i]->src[s], ops[i].inputs[s]);
      }
      graphs[i].compute(backend_);
      done.outputs.push_back(copy_out(*nodes[i], ops[i].output));
    }
    return done;
  }
  if (!trial.watches_strays) {
    for (BuiltGraph& graph : graphs) graph.compute(backend_);
  } else if (const std::optional<Stray> stray = compute_watched(graphs.front(), ops.front())) {
    done.stray = {*stray};
  }
  for (int i = 0; i < count; ++i)
    done.outputs.push_back(copy_visible(*nodes[i], result_of(ops[i]), visible_parts(ops, i)));
  if (!done.stray.empty()) memory_.reset();  // The uploads can no longer be trusted.
  return done;
}

void Trials::upload_inputs(const Op& op, const ggml_tensor& node, std::optional<std::byte> gap_fill) {
  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    Tensor input = op.inputs[i];
    if (!input) continue;
    if (gap_fill && !input.is_packed() && lies_alone(op, i)) {
      input.data = filled_inputs_.emplace_back(with_gaps_poisoned(input, *gap_fill)).data();
    }
    memory_->upload(*node.src[i], input, op.input_homes[i]);
    uploaded_[i] = input.data;
  }
}

std::optional<Stray> Trials::compute_watched(BuiltGraph& graph, const Op& op) {
  const ggml_tensor& node = graph.node(0);
  const auto result_bytes = [&] { return op.output.is_packed() ? nullptr : bytes_of(copy_out(node, op.output)); };
  StrayWatch watch(node, result_bytes());
  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    if (op.inputs[i])
      watch.add_input(i, lies_alone(op, i) ? uploaded_[i] : bytes_of(copy_out(*node.src[i], op.inputs[i])));
  }
  graph.compute(backend_);
  return watch.find(result_bytes());
}

Placed Trials::copy_out(const ggml_tensor& tensor, const Tensor& layout) {
  Placed placed = records::layout_of(layout);
  placed.file = Placed::shared_memory;
  placed.offset = used_;
  const std::span<std::byte> bytes = shared_memory_.range(used_, layout.byte_span());
  used_ += divide_up(std::ssize(bytes), 64) * 64;
  ggml_backend_tensor_get(&tensor, bytes.data(), 0, bytes.size());
  return placed;
}

Placed Trials::copy_visible(const ggml_tensor& node, const Part& result, std::span<const Part> visible) {
  if (visible.empty()) return {};
  Placed placed = copy_out(node, result.layout);
  if (is_same(visible.front(), result) && result.layout.is_packed()) return placed;
  std::byte* bytes = bytes_of(placed);
  const std::vector<std::byte> all(bytes, bytes + result.layout.byte_span());
  std::memset(bytes, 0, all.size());
  for (const Part& part : visible) {
    const int64_t start = part.home.address - result.home.address;
    for_each_run(part.layout, [&](int64_t offset, int64_t size) {
      std::memcpy(bytes + start + offset, &all[start + offset], size);
    });
  }
  return placed;
}

records::Order Trials::order() { return {BuiltGraph(ops_).optimised_order(backend_, backend_named("CPU"))}; }

}  // namespace opdiff
