#include "diagnose/onnx/check.h"

#include "base/error.h"
#include "base/text.h"
#include "diagnose/onnx/graph_check.h"
#include "diagnose/onnx/samples.h"
#include "formats/onnx/files.h"
#include "formats/recording.h"

namespace opdiff::onnx {
namespace {

// A model with its checked inputs.
struct Loaded {
  explicit Loaded(const Subject& subject)
      : path(subject.path), model(read_model(path)), samples(model.graph, subject.onnx) {}

  std::string path;
  Model model;
  Samples samples;
};

Steps steps_of(const std::shared_ptr<const Loaded>& loaded) {
  return [loaded](int step) -> std::optional<Piece> {
    if (step >= loaded->samples.size()) return std::nullopt;
    return Piece{{loaded, &loaded->model}, loaded->samples.read(step), loaded->path};
  };
}

std::shared_ptr<Backend> backend_for(const Subject& subject, const std::string& device) {
  return std::make_shared<Backend>(device, subject.onnx.runtime, subject.timeout);
}

// Where several devices run, provider options are meant for the one that is not the CPU.
std::shared_ptr<Backend> backend_for(const CheckRequest& request, const std::string& device) {
  Subject subject = request.subject;
  if ((request.devices.size() > 1 || !request.against.empty()) && lower_case(device) == default_device)
    subject.onnx.runtime.provider_options.clear();
  return backend_for(subject, device);
}

std::string why_not_optimised(const CheckRequest& request) {
  const Filter& filter = request.subject.filter;
  return !request.probes         ? "--no-probes"
         : filter.text().empty() ? ""
                                 : "that needs every op, and " + filter.text() + " leaves some out";
}

// After a fault, a node that cannot run is no sign of bad input.
void check_stream(std::unique_ptr<OpStream> stream, const RunOptions& options, Results& results) {
  const size_t known = results.findings.size();
  try {
    check_run(std::move(stream), options, results);
  } catch (const Error& error) {
    if (results.findings.size() == known) throw;
    results.note_unchecked(std::string("the run ended early: ") + error.what());
  }
  DeviceRun& run = results.runs.back();
  if (const std::string& device = run.info.device.name; run.ops > 0 && !run.ops_by_backend.contains(device))
    results.note_unchecked(device + " ran no op: every node fell back to the CPU");
}

}  // namespace

bool is_onnx(const Subject& subject) {
  if (subject.kind() == Subject::Kind::program) return false;
  if (subject.kind() == Subject::Kind::recording)
    return is_onnx_device(open_recording(subject.path)->info().device.name);
  // Writers start with the IR version, which is field 1. GGUF starts with its name.
  const Mapping file = Mapping::of_file(subject.path);
  const std::string name = lower_case(subject.path);
  return name.ends_with(".onnx") ||
         (!name.ends_with(".gguf") && !file.bytes().empty() && file.bytes()[0] == std::byte{8});
}

std::vector<std::string> files_of(const Subject& subject) {
  std::vector<std::string> files = input_files(subject.onnx);
  files.push_back(subject.path);
  files.append_range(read_model(subject.path).data_files);
  return files;
}

std::unique_ptr<OpStream> open_model(const Subject& subject, const std::string& device) {
  const Steps steps = steps_of(std::make_shared<const Loaded>(subject));
  return subject.onnx.keeps_only_outputs ? outputs_only(steps, backend_for(subject, device), subject.path)
                                         : walk(steps, backend_for(subject, device), subject.path);
}

void check_model(const CheckRequest& request, const std::string& device, Results& results,
                 const ProgressListener& listener) {
  const Subject& subject = request.subject;
  if (listener) listener({.device = device});
  const auto loaded = std::make_shared<const Loaded>(subject);
  const std::shared_ptr<Backend> backend = backend_for(request, device);
  std::optional<SecondRun> second;
  if (!request.against.empty())
    second.emplace(
        filtered(walk(steps_of(loaded), backend_for(request, request.against), subject.path), subject.filter));

  const std::string not_optimised = why_not_optimised(request);
  GraphCheck graph_check(*backend, results, not_optimised.empty(), false);
  check_stream(filtered(walk(steps_of(loaded), backend, subject.path, &graph_check), subject.filter),
               {request.depth, listener, second ? &*second : nullptr}, results);
  DeviceRun& run = results.runs.back();
  run.mode = loaded->samples.description();
  if (backend->has_optimiser()) run.not_optimised = not_optimised;
  if (run.drift && !run.drift->stopped.empty())
    results.note_unchecked("the run on " + run.drift->against + " ended early: " + run.drift->stopped);
}

void replay_trace(const CheckRequest& request, const std::string& device, Results& results,
                  const ProgressListener& listener) {
  const Subject& subject = request.subject;
  const std::shared_ptr<Backend> backend = backend_for(request, device);
  GraphCheck stops(*backend, results, false, false);
  check_stream(run_again(subject.open(""), backend, stops), {request.depth, listener}, results);
  results.runs.back().mode = "each op alone";
  if (results.runs.back().judged == 0 || !backend->has_optimiser()) return;

  GraphCheck graph_check(*backend, results, request.probes, true);
  check_stream(walk(recorded_steps(subject.open("")), backend, subject.path, &graph_check),
               {.depth = request.depth, .listener = listener, .is_second_look = true}, results);
  results.runs.back().mode = "whole graphs";
  if (!request.probes) results.runs.back().not_optimised = "--no-probes";
}

}  // namespace opdiff::onnx
