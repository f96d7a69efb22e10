#include "engines/engine_stream.h"

#include <utility>

namespace opdiff {

EngineStream::EngineStream(std::shared_ptr<RecordSource> engine) : engine_(std::move(engine)) {
  auto loaded = std::get<records::Loaded>(engine_->receive());
  info_ = std::move(loaded.info);
  for (const std::string& path : loaded.files) files_.push_back(Mapping::of_file(path));
}

OpStream::Event EngineStream::next() {
  if (reply_) engine_->send(*std::exchange(reply_, std::nullopt));
  records::Record record = engine_->receive();
  if (auto* graph = std::get_if<GraphBegins>(&record)) {
    step_ = graph->step;
    return std::move(*graph);
  }
  if (const auto* logits = std::get_if<records::Logits>(&record)) {
    reply_.emplace();
    return StepEnds{locate(logits->values)};
  }
  if (auto* end = std::get_if<Finished>(&record)) return std::move(*end);
  return finish_op(std::get<records::OpBegins>(std::move(record)));
}

OpStream::Event EngineStream::finish_op(records::OpBegins begun) {
  std::string identity = std::move(begun.identity);
  std::string unreadable = std::move(begun.unreadable);
  Op& op = running_.emplace(from_record(std::move(begun), [this](const auto& placed) { return locate(placed); }));
  op.step = step_;
  op.output_before = op.output;
  const auto ended = std::get<records::OpEnds>(engine_->receive());
  if (ended.output.type.empty()) {
    running_.reset();
    return next();
  }
  op.output = locate(ended.output);

  OpRan ran{*std::exchange(running_, std::nullopt), std::move(identity), std::move(unreadable)};
  if (!ended.stray.empty()) ran.stray = ended.stray.front();
  try {
    if (ended.cpu_result_follows) ran.on_cpu = locate(std::get<records::OpEnds>(engine_->receive()).output);
  } catch (const Stopped& stop) {  // Not the fault of the device under test.
    return Finished{"the CPU backend stopped in " + ran.op.op + ", which it ran for comparison: " + stop.what()};
  }
  return ran;
}

Tensor EngineStream::locate(const records::Placed& placed) const {
  return tensor_in(placed.file < 0 ? engine_->shared_memory() : files_.at(placed.file), placed);
}

}  // namespace opdiff
