#include "diagnose/record.h"

#include <utility>

#include "base/output_file.h"
#include "formats/trace_writer.h"

namespace opdiff {
namespace {

// The file is a trace from the moment that it has its name, whenever the recording is killed. It gets that name only
// with its first op, so that a run that fails to start costs no older trace.
class Output {
 public:
  Output(const std::string& path, const RunInfo& info) : path_(path), info_(info) {}

  bool is_open() const { return writer_.has_value(); }
  TraceWriter* operator->() {
    if (!writer_) replace_file(path_, [&](Descriptor file) { writer_.emplace(std::move(file), path_, info_); });
    return &*writer_;
  }

 private:
  const std::string& path_;
  const RunInfo& info_;
  std::optional<TraceWriter> writer_;
};

void copy_events(OpStream& run, Output& writer, Recorded& recorded, const ProgressListener& listener) {
  std::optional<int> unwritten_graph;  // A filter can leave a graph empty.
  for (Progress progress{run.info().device.name, &run.info()};;) {
    const OpStream::Event event = run.next();
    if (const auto* graph = std::get_if<GraphBegins>(&event)) {
      unwritten_graph = graph->step;
    } else if (const auto* ran = std::get_if<OpRan>(&event)) {
      if (unwritten_graph) writer->begin_graph(*std::exchange(unwritten_graph, std::nullopt));
      writer->write_op(*ran);
      ++recorded.ops;
    } else if (const auto* end = std::get_if<StepEnds>(&event)) {
      run.choose_token(top_token(end->logits));
    } else {
      recorded.remark = std::get<Finished>(event).incomplete;
      if (writer.is_open()) writer->finish(recorded.remark);
      return;
    }
    progress.advance(event);
    listener(progress);
  }
}

}  // namespace

Recorded record(const Subject& subject, const std::string& device, const std::string& path,
                const ProgressListener& listener) {
  listener({.device = device});
  const std::unique_ptr<OpStream> run = subject.open(device);
  Output writer(path, run->info());
  Recorded recorded;
  try {
    copy_events(*run, writer, recorded, listener);
    if (recorded.ops == 0 && recorded.remark.empty()) recorded.remark = "no op was recorded";
    if (!recorded.remark.empty()) recorded.verdict = Verdict::inconclusive;
  } catch (const Stopped& stop) {
    const std::optional<Op>& op = run->running();
    if (op) writer->begin_graph(op->step);
    if (writer.is_open()) writer->write_stop(stop, op);
    recorded.verdict = stop.cause == Stopped::Cause::killed ? Verdict::inconclusive : Verdict::fail;
    recorded.remark = "the run stopped" + (op ? " in " + full_op_name(*op) + " " + op->name : "") + ": " + stop.what();
  }
  if (writer.is_open()) {
    recorded.bytes = writer->size();
  } else {
    recorded.remark += ", so the file was not written";
  }
  return recorded;
}

}  // namespace opdiff
