#include "diagnose/check.h"

#include <strings.h>

#include <algorithm>

#include "base/error.h"
#include "diagnose/symptoms.h"
#include "engines/llama_run.h"
#include "engines/replay_run.h"

namespace opdiff {
namespace {

bool is_same_device(const std::string& a, const std::string& b) { return strcasecmp(a.c_str(), b.c_str()) == 0; }

// The CPU comes first, as the quickest. An accelerator is covered by the CPU's run.
std::vector<std::string> chosen_devices(const CheckRequest& request) {
  if (request.devices.size() == 1) return request.devices;  // Its own engine checks the name.
  const Devices present = list_devices();
  std::vector<std::string> names;
  for (const std::string& name : request.devices) {
    if (std::string known = present.named(name).name; !std::ranges::contains(names, known))
      names.push_back(std::move(known));
  }
  if (!names.empty()) return names;
  for (const Device& device : present.list) {
    if (device.kind != "accelerator") names.insert(device.kind == "cpu" ? names.begin() : names.end(), device.name);
  }
  return names;
}

// One device that cannot run must not cost the results of the others.
Results on_each_device(const CheckRequest& request, const std::function<void(const std::string&, Results&)>& run) {
  Results results{.subject = request.subject.name()};
  for (const std::string& device : chosen_devices(request)) {
    const bool is_first = results.runs.empty() && results.findings.empty();
    try {
      run(device, results);
    } catch (const Error& error) {
      if (is_first) throw;
      results.unchecked.push_back(device + " was not checked: " + error.what());
    }
  }
  return results;
}

Error load_error(const Subject& subject, const std::string& device, const Stopped& stop) {
  return Error{subject.name() + ": ggml stopped while loading it on " + device + ": " + stop.what()};
}

// llama.cpp also aborts on some damaged files, so a device is to blame only if the CPU can load the model.
void blame_failed_load(const Subject& subject, const std::string& device, const Stopped& stop, Results& results) {
  if (stop.cause == Stopped::Cause::killed) throw load_error(subject, device, stop);
  try {
    subject.open("CPU");
  } catch (const Stopped&) {
    throw load_error(subject, device, stop);
  }
  results.add({.kind = fault_kind(stop),
               .backend = device,
               .where = "while loading the model, which the CPU can load",
               .look = stop.what()});
}

void check_model(const CheckRequest& request, const std::string& device, Results& results,
                 const ProgressListener& listener) {
  listener({.device = device});
  const Subject& subject = request.subject;
  std::unique_ptr<OpStream> run;
  try {
    run = subject.open(device);
  } catch (const Stopped& stop) {
    return blame_failed_load(subject, device, stop, results);
  }
  const Device& used = run->info().device;
  std::optional<SecondRun> second;
  if (!request.against.empty() && !(request.devices.empty() && is_same_device(device, request.against))) {
    try {
      second.emplace(subject.open(request.against));
    } catch (const Stopped& stop) {
      throw load_error(subject, request.against, stop);
    }
    const Device& other = second->device();
    if (used.kind != "gpu" && other.kind != "gpu" && used.name != other.name) {
      throw Error("--against: llama.cpp uses " + used.name + " and " + other.name +
                  " together, so their runs are the same");
    }
  }
  DeviceRun& summary = check_run(*run, {request.depth, listener, second ? &*second : nullptr}, results);
  if (summary.drift && !summary.drift->stopped.empty()) {
    results.unchecked.push_back("the run on " + summary.drift->against + " ended early: " + summary.drift->stopped);
  }
  // The device GPUOpenCL has the backend OpenCL.
  const auto is_the_device = [&](const auto& backend) { return used.name.ends_with(backend.first); };
  if (summary.ops > 0 && std::ranges::none_of(summary.ops_by_backend, is_the_device)) {
    const char* hint = used.kind == "accelerator" ? "it takes only large products, so try a longer prompt"
                                                  : "llama.cpp gave them all to other backends";
    results.unchecked.push_back(used.name + " ran no op: " + hint);
  }
}

void replay_on(const CheckRequest& request, const std::string& device, Results& results,
               const ProgressListener& listener) {
  const Subject& subject = request.subject;
  ReplayEngine engine(subject.timeout);
  for (const bool as_graphs : {false, true}) {
    std::unique_ptr<OpStream> run;
    try {
      run = engine.replay({subject.path, device, as_graphs, subject.filter, known_ops()});
    } catch (const Stopped& stop) {
      throw load_error(subject, device, stop);
    }
    DeviceRun& summary =
        check_run(*run, {.depth = request.depth, .listener = listener, .is_second_look = as_graphs}, results);
    summary.mode = as_graphs ? "whole graphs" : "each op alone";
    if (summary.ops <= 1 || summary.was_stopped) return;
  }
}

}  // namespace

Results check(const CheckRequest& request, const ProgressListener& listener) {
  const Subject& subject = request.subject;
  if (subject.kind() == Subject::Kind::model) {
    return on_each_device(
        request, [&](const std::string& device, Results& results) { check_model(request, device, results, listener); });
  }
  Results results{.subject = subject.name()};
  const bool is_recording = subject.kind() == Subject::Kind::recording;
  check_run(*subject.open(""), {request.depth, listener}, results).mode = is_recording ? "as recorded" : "";
  return results;
}

Results replay(const CheckRequest& request, const ProgressListener& listener) {
  return on_each_device(
      request, [&](const std::string& device, Results& results) { replay_on(request, device, results, listener); });
}

}  // namespace opdiff
