#include "engines/llama_run.h"

#include <algorithm>

#include "base/error.h"

namespace opdiff {

Devices list_devices() {
  EngineProcess engine("", std::chrono::minutes(2));
  engine.send(records::ListDevices{});
  try {
    return std::get<Devices>(engine.receive());
  } catch (const EngineStopped& stop) {
    throw Error(std::string("ggml stopped while it looked for devices: ") + stop.what());
  }
}

LlamaRun::LlamaRun(const LlamaJob& job, std::chrono::milliseconds timeout) : engine_(job.device, timeout) {
  engine_.send(job);
  loaded_ = std::get<records::Loaded>(engine_.receive());
  for (const std::string& path : loaded_.files) files_.push_back(Mapping::of_file(path));
}

LlamaRun::Event LlamaRun::next() {
  if (reply_) engine_.send(*std::exchange(reply_, std::nullopt));
  records::Record record = engine_.receive();
  if (auto* graph = std::get_if<records::GraphBegins>(&record)) {
    step_ = graph->step;
    return std::move(*graph);
  }
  if (const auto* logits = std::get_if<records::Logits>(&record)) {
    reply_.emplace();
    return StepEnds{locate(logits->values)};
  }
  if (std::holds_alternative<records::Finished>(record)) return records::Finished{};

  auto& begun = std::get<records::OpBegins>(record);
  Op& op = running_.emplace(Op{begun.op, begun.variant, begun.name, begun.backend, step_, begun.params});
  for (size_t i = 0; i < begun.inputs.size(); ++i) op.inputs.at(i) = locate(begun.inputs[i]);
  op.output = op.output_before = locate(begun.output_before);
  const auto ended = std::get<records::OpEnds>(engine_.receive());
  op.output = locate(ended.output);
  OpRan ran{*std::exchange(running_, std::nullopt), std::move(begun.identity), std::move(begun.unreadable)};
  try {
    if (ended.cpu_result_follows) ran.on_cpu = locate(std::get<records::OpEnds>(engine_.receive()).output);
  } catch (const EngineStopped& stop) {  // Not the fault of the device under test.
    throw Error("the CPU backend stopped in " + ran.op.op + ", which it ran for comparison: " + stop.what());
  }
  return ran;
}

Tensor LlamaRun::locate(const records::Placed& placed) const {
  Tensor tensor{find_type(placed.type), placed.shape, placed.strides};
  if (!tensor) return {};
  const Mapping& home =
      placed.file == records::Placed::shared_memory ? engine_.shared_memory() : files_.at(placed.file);
  tensor.data = home.range(placed.offset, tensor.byte_span()).data();
  return tensor;
}

}  // namespace opdiff
