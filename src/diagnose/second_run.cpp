#include "diagnose/second_run.h"

#include <algorithm>
#include <utility>

#include "judge/metrics.h"

namespace opdiff {

std::optional<OpStream::Event> SecondRun::next() {
  if (!drift_.stopped.empty()) return std::nullopt;
  try {
    return run_->next();
  } catch (const std::runtime_error& stop) {
    drift_.stopped = stop.what();
    return std::nullopt;
  }
}

template <typename Wanted>
std::optional<Wanted> SecondRun::skip_to() {
  while (std::optional<OpStream::Event> event = next()) {
    if (auto* wanted = std::get_if<Wanted>(&*event)) return std::move(*wanted);
    if (!std::holds_alternative<OpRan>(*event)) drift_.stopped = "it splits the work into other graphs";
  }
  return std::nullopt;
}

void SecondRun::follow(const GraphBegins& graph) {
  step_ = graph.step;
  in_both_.clear();
  early_.clear();
  namesakes_.clear();
  has_parted_ = false;
  const std::optional<GraphBegins> own = std::exchange(is_at_graph_, false) ? GraphBegins() : skip_to<GraphBegins>();
  if (!own) return;
  const std::unordered_set<std::string> theirs(graph.identities.begin(), graph.identities.end());
  for (const std::string& identity : own->identities) {
    if (theirs.contains(identity)) in_both_.insert(identity);
  }
  // ggml numbers unnamed nodes by position, so in graphs that differ, equal numbers mean nothing.
  if (in_both_.size() != theirs.size() || in_both_.size() != own->identities.size()) {
    std::erase_if(in_both_, [](const std::string& identity) { return identity.contains(" node_"); });
  }
}

void SecondRun::follow(const OpRan& ran, std::string_view local_verdict) {
  if (ran.op.call) return follow_node(ran.op, local_verdict);
  if (!in_both_.contains(ran.identity)) {
    ++drift_.unmatched;
    return;
  }
  if (const auto kept = early_.extract(ran.identity)) return record(ran.op, kept.mapped().tensor, local_verdict);
  while (const std::optional<OpRan> own = skip_to<OpRan>()) {
    const Tensor& output = own->op.output;
    if (own->identity == ran.identity) return record(ran.op, output, local_verdict);
    if (!in_both_.contains(own->identity)) continue;
    Kept& kept = early_[own->identity] = {{output.data, output.data + output.byte_span()}, output};
    kept.tensor.data = kept.bytes.data();
  }
}

// Both runs walk one graph in one order, unless a condition in it falls differently.
void SecondRun::follow_node(const Op& op, std::string_view local_verdict) {
  const std::optional<OpStream::Event> event = has_parted_ ? std::nullopt : next();
  const OpRan* own = event ? std::get_if<OpRan>(&*event) : nullptr;
  if (const auto* end = event ? std::get_if<Finished>(&*event) : nullptr) drift_.stopped = end->incomplete;
  is_at_graph_ |= event && std::holds_alternative<GraphBegins>(*event);
  has_parted_ = own == nullptr || own->op.name != op.name;
  if (has_parted_ || own->op.output.shape != op.output.shape || !own->unreadable.empty()) {
    ++drift_.unmatched;
  } else if (op.output.size() > 0) {
    record(op, own->op.output, local_verdict);
  }
}

void SecondRun::record(const Op& op, const Tensor& baseline, std::string_view local_verdict) {
  if (op.output.type->kind == Type::Kind::integer) return;  // Indices have no distance.
  const auto [nmse, cosine] = distance(op.output, baseline);
  const TensorDrift entry{full_op_name(op), op.name, op.step, nmse, cosine, std::string(local_verdict)};
  const std::string name = entry.op + " " + entry.name;
  const std::string key = name + " " + std::to_string(namesakes_[name]++) + (op.step == 0 ? " prompt" : " decode");
  const auto [place, is_new] = entries_.try_emplace(key, drift_.tensors.size());
  if (is_new) {
    drift_.tensors.push_back(entry);
    return;
  }
  // A step at which the op itself was not right tells more than any at which it was.
  const auto interest = [](const TensorDrift& t) { return std::pair(t.local_verdict != "right", t.nmse); };
  if (TensorDrift& kept = drift_.tensors[place->second]; interest(entry) > interest(kept)) kept = entry;
}

void SecondRun::follow(const StepEnds& end, int32_t next_token) {
  const std::optional<StepEnds> own = skip_to<StepEnds>();
  if (!own || !own->logits) return;
  drift_.logits.push_back(
      {step_, kl_divergence(end.logits.values(), own->logits.values()), top_token(end.logits), top_token(own->logits)});
  run_->choose_token(next_token);
}

}  // namespace opdiff
