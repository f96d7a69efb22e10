#include "engines/replay/replayer.h"

#include <algorithm>

#include "engines/replay/built_graph.h"
#include "graph/parts.h"

namespace opdiff {
namespace {

// The op that stopped a recording is the one most worth replaying, so it comes as an ordinary op.
class Reader {
 public:
  explicit Reader(OpStream& stream) : stream_(stream) {}

  OpStream::Event next() {
    if (end_) return *end_;
    OpStream::Event event;
    try {
      event = stream_.next();
    } catch (const Stopped&) {
      // A reproducer holds nothing but that op, and lacks nothing.
      end_ = Finished{ops_ == 0 && stream_.running() ? "" : "the recording ends where its backend stopped"};
      event = stream_.running() ? OpStream::Event(OpRan{*stream_.running()}) : *end_;
    }
    if (const auto* end = std::get_if<Finished>(&event)) end_ = *end;
    if (auto* ran = std::get_if<OpRan>(&event)) {
      give_homes(ran->op, next_home_);
      ++ops_;
    }
    return event;
  }

 private:
  OpStream& stream_;
  std::optional<Finished> end_;
  int64_t ops_ = 0;
  int64_t next_home_ = -1;
};

// No op means to write this, so an element that it misses shows.
constexpr uint8_t marker = 0x55;

records::OpBegins labels_of(const Op& op) { return records::to_record(op, records::layout_of); }

}  // namespace

std::string Replayer::run_ops_alone(OpStream& recording) {
  for (Reader reader(recording);;) {
    const OpStream::Event event = reader.next();
    if (const auto* end = std::get_if<Finished>(&event)) return end->incomplete;
    if (const auto* graph = std::get_if<GraphBegins>(&event)) channel_.send(*graph);
    if (const auto* ran = std::get_if<OpRan>(&event)) {
      DeviceMemory memory(backend_);
      memory.plan(ran->op);
      run(ran->op, memory, true);
    }
  }
}

std::string Replayer::run_graphs(OpStream& recording, OpStream& lookahead) {
  Reader ahead(lookahead);
  std::optional<DeviceMemory> memory;
  const auto plan_graph = [&] {
    memory.emplace(backend_);
    for (OpStream::Event event = ahead.next(); const auto* ran = std::get_if<OpRan>(&event); event = ahead.next()) {
      memory->plan(ran->op);
    }
  };
  plan_graph();
  for (Reader reader(recording);;) {
    const OpStream::Event event = reader.next();
    if (const auto* end = std::get_if<Finished>(&event)) return end->incomplete;
    if (const auto* graph = std::get_if<GraphBegins>(&event)) {
      plan_graph();
      channel_.send(*graph);
    } else if (const auto* ran = std::get_if<OpRan>(&event)) {
      run(ran->op, *memory, false);
      memory->release();
    }
  }
}

void Replayer::run(Op op, DeviceMemory& memory, bool is_alone) {
  op.views.clear();
  op.later_reads.clear();
  op.built_at = 0;
  op.backend = ggml_backend_name(backend_);
  BuiltGraph graph(std::span(&op, 1));
  std::string refusal = avoided_.contains(kernel_of(op)) ? avoided_reason : graph.refusal(0, backend_);
  for (size_t i = 0; i < op.inputs.size() && refusal.empty(); ++i) {
    if (op.inputs[i] && !memory.can_supply(op.inputs[i], op.input_homes[i]))
      refusal = "the recording lacks one of its inputs";
  }
  if (!refusal.empty()) {
    memory.set_held(op.output, op.output_home, false);
    return skip(op, refusal);
  }

  graph.locate(memory);
  const ggml_tensor& node = graph.node(0);
  if (is_alone) {
    const std::vector<std::byte> markers(op.output.byte_span(), std::byte{marker});
    memory.upload(node, {op.output.type, op.output.shape, op.output.strides, markers.data()}, op.output_home);
    memory.set_held(op.output, op.output_home, false);
  } else if (!op.output.is_packed()) {  // Its gaps need their recorded values.
    memory.upload(node, op.output, op.output_home);
  }
  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    if (op.inputs[i]) memory.upload(*node.src[i], op.inputs[i], op.input_homes[i]);
  }

  capture_.begin_op(node, labels_of(op));
  graph.compute(backend_);
  capture_.end_op(node, cpu_);
  memory.set_held(op.output, op.output_home, true);
}

void Replayer::skip(const Op& op, const std::string& reason) {
  records::OpBegins begun = labels_of(op);
  begun.unreadable = reason;
  channel_.send(begun);
  channel_.send(records::OpEnds{begun.output_before});
}

}  // namespace opdiff
