#include "diagnose/onnx/streams.h"

#include <algorithm>
#include <format>
#include <generator>

#include "base/error.h"
#include "base/file_pages.h"
#include "engines/job.h"
#include "reference/onnx/interpreter.h"

namespace opdiff::onnx {
namespace {

using Events = std::generator<OpStream::Event>;
using enum ort::Failure;

constexpr const char* no_inputs = "only the model's outputs were recorded";

// The result is lost, so nothing after the node can run.
struct DeadEnd : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A node that stopped the recorded run comes as one more op.
Events events_of(OpStream& recording) {
  for (bool is_over = false; !is_over;) {
    OpStream::Event event = Finished{};
    std::optional<Op> unfinished;
    try {
      event = recording.next();
    } catch (const Stopped&) {
      unfinished = recording.running();
    }
    if (unfinished) co_yield OpRan{*unfinished};
    is_over = std::holds_alternative<Finished>(event);
    co_yield std::move(event);
  }
}

bool has_inputs(const Call& call) {
  for (size_t i = 0; i < call.node.inputs.size(); ++i) {
    if (i >= call.inputs.size() || (call.inputs[i].size() > 0 && call.inputs[i].data == nullptr)) return false;
  }
  return true;
}

class NodeStream final : public OpStream {
 public:
  NodeStream(std::shared_ptr<Backend> backend, const std::string& subject, Watcher* watcher)
      : backend_(std::move(backend)), watcher_(watcher), info_(backend_->info()) {
    info_.subject = subject;
  }

  const RunInfo& info() const override { return info_; }
  const std::optional<Op>& running() const override { return running_; }

  void keep_filter(const RunInfo& recorded) { info_.filter = recorded.filter; }

  Event next() override try {
    if (current_) {
      ++*current_;
    } else {
      current_.emplace(events->begin());
    }
    return *current_ == std::default_sentinel ? Finished{} : **current_;
  } catch (const DeadEnd& end) {
    return Finished{end.what()};
  }

  Events walk(Steps steps) {
    for (; const std::optional<Piece> piece = steps(step_); ++step_) {
      co_yield GraphBegins{step_};
      if (watcher_ != nullptr) watcher_->begin(*piece, step_);
      const Constants constants(*piece);
      Walker walker(*piece->model, piece->inputs, info_.subject);
      while (Call* call = walker.next()) {
        constants.mark(*call);
        std::string lost;
        co_yield run(*call, lost);
        if (!lost.empty())
          throw DeadEnd(std::format("nothing after {} {} ran: {}", call->node.op, call->node.label(), lost));
        if (watcher_ != nullptr) watcher_->follow(*call);
        forget_weights(*call);
      }
      if (watcher_ != nullptr) watcher_->end(walker.outputs());
    }
  }

  Events run_again(std::unique_ptr<OpStream> recording) {
    for (Event event : events_of(*recording)) {
      if (const auto* graph = std::get_if<GraphBegins>(&event)) step_ = graph->step;
      if (auto* ran = std::get_if<OpRan>(&event); ran != nullptr && ran->unreadable != no_inputs) {
        if (!ran->op.call || !has_inputs(*ran->op.call))
          throw Error(info_.subject + ": an op in it is no whole ONNX node");
        Call call = *ran->op.call;
        std::string lost;
        *ran = run(call, lost);
      }
      co_yield std::move(event);
    }
  }

  Events outputs_only(Steps steps) {
    for (; const std::optional<Piece> piece = steps(step_); ++step_) {
      co_yield GraphBegins{step_};
      const std::vector<Value> outputs = run_whole(*piece);
      const Graph& graph = piece->graph();
      for (size_t i = 0; i < outputs.size(); ++i) {
        const std::string& name = graph.outputs[i].name;
        const auto maker =
            std::ranges::find_if(graph.nodes, [&](const Node& n) { return std::ranges::contains(n.outputs, name); });
        const Node made = maker != graph.nodes.end() ? *maker : Node{"Identity"};
        Op op = op_of({{made.op, made.domain, name, made.opset, {}, {name}}, {}, {outputs[i]}}, info_.device.name);
        op.step = step_;
        co_yield OpRan{std::move(op), name, no_inputs};
      }
    }
  }

  std::optional<Events> events;

 private:
  std::vector<Value> run_whole(const Piece& piece) {
    try {
      if (!backend_->has_optimiser()) return run_piece(piece, backend_->one_by_one());
    } catch (const NoReference& error) {
      throw DeadEnd(error.what());
    }
    ort::Outcome outcome = backend_->run_together(piece);
    if (outcome.failure == crash || outcome.failure == hang) throw stop_of(outcome);
    if (outcome.failure != none)
      throw Error(std::format("{}: {} cannot run it: {}", info_.subject, info_.library, outcome.message));
    return std::move(outcome.outputs);
  }

  void forget_weights(const Call& call) {
    constexpr int64_t most_kept_bytes = int64_t{32} << 20;
    for (size_t i = 0; i < call.inputs.size(); ++i)
      weight_bytes_ += call.is_constant[i] ? std::ssize(call.inputs[i].bytes()) : 0;
    if (weight_bytes_ < most_kept_bytes) return;
    release_file_pages();
    weight_bytes_ = 0;
  }

  Op op_for(const Call& call, const std::string& backend) const {
    Op op = op_of(call, backend);
    op.step = step_;
    return op;
  }

  // Sets the call's outputs, or else says in `lost` why there are none.
  OpRan run(Call& call, std::string& lost) {
    call.outputs.clear();
    const std::string& device = info_.device.name;
    const std::string kernel = kernel_of(op_for(call, device));
    ort::Outcome outcome = hung_.contains(kernel) ? ort::Outcome{transfer, avoided_reason} : backend_->run_alone(call);
    if (outcome.failure == none) {
      call.outputs = std::move(outcome.outputs);
      return {op_for(call, outcome.fell_back ? default_device : device)};
    }
    const Op unfinished = op_for(call, device);
    try {
      call.outputs = compute(call);
    } catch (const NoReference& error) {
      if (outcome.failure == ort::Failure::run)
        throw Error(std::format("{}: {} \"{}\" cannot run on these inputs: {}", info_.subject, call.node.op,
                                call.node.label(), outcome.message));
      lost = error.what();
    }
    if (outcome.failure == load || outcome.failure == transfer)
      return {op_for(call, device), "", device + " cannot run it alone: " + outcome.message};
    if (watcher_ == nullptr) {
      running_ = unfinished;
      throw stop_of(outcome);
    }
    if (outcome.failure == hang) hung_.insert(kernel);
    watcher_->stopped(unfinished, stop_of(outcome));
    return {op_for(call, device), "", "it stopped the backend"};
  }

  std::shared_ptr<Backend> backend_;
  Watcher* watcher_;
  RunInfo info_;
  std::optional<std::ranges::iterator_t<Events>> current_;
  std::optional<Op> running_;
  std::set<std::string> hung_;
  int step_ = 0;
  int64_t weight_bytes_ = 0;  // Read since their pages were last released.
};

}  // namespace

std::unique_ptr<OpStream> walk(Steps steps, std::shared_ptr<Backend> backend, const std::string& subject,
                               Watcher* watcher) {
  auto stream = std::make_unique<NodeStream>(std::move(backend), subject, watcher);
  stream->events.emplace(stream->walk(std::move(steps)));
  return stream;
}

std::unique_ptr<OpStream> run_again(std::unique_ptr<OpStream> recording, std::shared_ptr<Backend> backend,
                                    Watcher& watcher) {
  auto stream = std::make_unique<NodeStream>(std::move(backend), recording->info().subject, &watcher);
  stream->keep_filter(recording->info());
  stream->events.emplace(stream->run_again(std::move(recording)));
  return stream;
}

std::unique_ptr<OpStream> outputs_only(Steps steps, std::shared_ptr<Backend> backend, const std::string& subject) {
  auto stream = std::make_unique<NodeStream>(std::move(backend), subject, nullptr);
  stream->events.emplace(stream->outputs_only(std::move(steps)));
  return stream;
}

Steps recorded_steps(std::unique_ptr<OpStream> recording) {
  std::vector<std::vector<Call>> graphs(1);
  for (const OpStream::Event& event : events_of(*recording)) {
    if (std::holds_alternative<GraphBegins>(event) && !graphs.back().empty()) graphs.emplace_back();
    const auto* ran = std::get_if<OpRan>(&event);
    if (ran != nullptr && ran->unreadable.empty() && !ran->op.call->outputs.empty())
      graphs.back().push_back(*ran->op.call);
  }
  return [graphs = std::move(graphs)](int step) {
    return step < std::ssize(graphs) && !graphs[step].empty() ? std::optional(piece_of(graphs[step])) : std::nullopt;
  };
}

Stopped stop_of(const ort::Outcome& outcome) {
  const bool has_returned = outcome.failure != crash && outcome.failure != hang;
  return {outcome.failure == hang ? Stopped::Cause::hang : Stopped::Cause::crash,
          (has_returned ? "it returned an error: " : "") + outcome.message};
}

}  // namespace opdiff::onnx
