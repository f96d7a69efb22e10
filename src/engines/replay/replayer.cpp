#include "engines/replay/replayer.h"

#include <algorithm>

#include "engines/ggml/node.h"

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

std::optional<ggml_op> op_named(std::string_view name) {
  for (int id = 0; id < GGML_OP_COUNT; ++id) {
    if (name == ggml_op_name(static_cast<ggml_op>(id))) return static_cast<ggml_op>(id);
  }
  return std::nullopt;
}

// The variant's number is a parameter, and it changes between ggml's versions as op numbers do.
bool set_variant(ggml_tensor& node, std::string_view variant) {
  if (node.op != GGML_OP_UNARY && node.op != GGML_OP_GLU) return true;
  const int count = node.op == GGML_OP_UNARY ? int{GGML_UNARY_OP_COUNT} : int{GGML_GLU_OP_COUNT};
  for (node.op_params[0] = 0; node.op_params[0] < count; ++node.op_params[0]) {
    if (variant == ggml_op_desc(&node)) return true;
  }
  return false;
}

ggml_tensor leaf_of(const Tensor& tensor) {
  ggml_tensor leaf{.type = ggml_type_named(tensor.type->name)};
  std::ranges::copy(tensor.shape, leaf.ne);
  std::ranges::copy(tensor.strides, leaf.nb);
  return leaf;
}

records::OpBegins labels_of(const Op& op, ggml_backend_t backend) {
  return {.op = op.op,
          .variant = op.variant,
          .name = op.name,
          .backend = ggml_backend_name(backend),
          .params = op.params,
          .group = op.group,
          .source = op.source};
}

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

void Replayer::run(const Op& op, DeviceMemory& memory, bool is_alone) {
  const auto skip_because = [&](const std::string& reason) {
    memory.set_held(op.output, op.output_home, false);
    skip(op, reason);
  };
  ggml_tensor node = leaf_of(op.output);
  std::ranges::copy(op.params, node.op_params);
  node.op = op_named(op.op).value_or(GGML_OP_NONE);
  node.flags = GGML_TENSOR_FLAG_COMPUTE;
  op.name.copy(node.name, sizeof node.name - 1);
  if (op.op.contains("CUSTOM")) return skip_because("it calls a function of the recorded program");
  if (node.op == GGML_OP_NONE || !set_variant(node, op.variant))
    return skip_because("this build's ggml has no such op");

  std::array<ggml_tensor, GGML_MAX_SRC> sources{};
  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    if (op.inputs[i]) node.src[i] = &(sources[i] = leaf_of(op.inputs[i]));
    if (op.inputs[i] && !memory.can_supply(op.inputs[i], op.input_homes[i]))
      return skip_because("the recording lacks one of its inputs");
  }
  if (node.op == GGML_OP_CPY) node.src[1] = &(sources[1] = leaf_of(op.output));
  if (node.src[0] == nullptr && node.op != GGML_OP_ARANGE) return skip_because("the recording lacks one of its inputs");
  if (!ggml_backend_supports_op(backend_, &node)) return skip_because("the device does not support it");

  // Alone, the output starts as bytes that no op means to write, so that a missed element shows. In a graph it keeps
  // what the memory held, and the gaps of a strided one need their recorded values.
  Tensor initial = op.output;
  std::vector<std::byte> marker(is_alone ? op.output.byte_span() : 0, std::byte{0x55});
  if (is_alone || op.output.is_packed()) initial.data = nullptr;
  memory.place(node, initial, op.output_home);
  if (is_alone) ggml_backend_tensor_set(&node, marker.data(), 0, marker.size());
  if (node.op == GGML_OP_CPY) memory.place(sources[1], initial, op.output_home);
  for (int i = 0; i < GGML_MAX_SRC; ++i) {
    if (op.inputs[i]) memory.place(sources[i], op.inputs[i], op.input_homes[i]);
  }

  const ggml_context_ptr context(ggml_init({.mem_size = ggml_graph_overhead_custom(16, false), .no_alloc = true}));
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), 16, false);
  ggml_graph_add_node(graph, &node);
  capture_.begin_op(node, labels_of(op, backend_));
  const ggml_status status = ggml_backend_graph_compute(backend_, graph);
  if (status != GGML_STATUS_SUCCESS) throw std::runtime_error(ggml_status_to_string(status));
  capture_.end_op(node, cpu_);
  memory.set_held(op.output, op.output_home, true);
}

void Replayer::skip(const Op& op, const std::string& reason) {
  const auto shape_only = [](const Tensor& tensor) {
    return tensor
               ? records::Placed{std::string(tensor.type->name), tensor.shape, tensor.strides, records::Placed::nowhere}
               : records::Placed();
  };
  records::OpBegins begun = labels_of(op, backend_);
  std::ranges::transform(op.inputs, std::back_inserter(begun.inputs), shape_only);
  begun.output_before = shape_only(op.output);
  begun.unreadable = reason;
  channel_.send(begun);
  channel_.send(records::OpEnds{begun.output_before});
}

}  // namespace opdiff
