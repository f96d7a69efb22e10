#include "diagnose/check.h"

#include <strings.h>

#include <algorithm>

#include "base/error.h"
#include "diagnose/onnx/backend.h"
#include "diagnose/onnx/check.h"
#include "diagnose/symptoms.h"
#include "engines/llama_run.h"

namespace opdiff {
namespace {

bool is_same_device(const std::string& a, const std::string& b) { return strcasecmp(a.c_str(), b.c_str()) == 0; }

// The CPU comes first, as the quickest. An accelerator is covered by the CPU's run.
std::vector<std::string> chosen_devices(const CheckRequest& request) {
  if (request.devices.size() == 1) return request.devices;  // Its own engine checks the name.
  const bool is_onnx = onnx::is_onnx(request.subject);
  if (is_onnx && request.devices.empty()) return {onnx::default_device};
  const Devices present = is_onnx ? Devices{onnx::list_devices(request.subject.onnx.runtime)} : list_devices();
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

// The run's own engine has ended by now, so the device's memory is free.
void probe_run(const CheckRequest& request, Sampler& sampler, size_t first_finding, Results& results,
               const ProgressListener& listener) {
  DeviceRun& run = results.runs.back();
  const Sample sample = sampler.finish();
  check_order(sample, results);
  if (request.subject.kind() == Subject::Kind::recording) return;
  if (!request.probes) run.not_probed = "--no-probes";
  if (!run.not_probed.empty()) return;
  Rig rig(run.info.device.name, request.subject.timeout);
  const int threads = std::max(request.subject.job.threads, 0);
  run_probes(sample, rig, {request.depth, threads, request.sweep, false, listener}, first_finding, results);
}

// Probes run in opdiff's engine, so they tell nothing about another build of ggml.
std::string why_not_probed(const RunInfo& info) {
  const Devices own = list_devices();
  if (own.library != info.library) return "the program's " + info.library + " is not opdiff's " + own.library;
  const auto is_the_device = [&](const Device& device) {
    return device.name == info.device.name && device.description == info.device.description;
  };
  const auto device = std::ranges::find_if(own.list, is_the_device);
  if (device == own.list.end()) return "opdiff's ggml does not have the program's device";
  return device->setup == info.device.setup
             ? ""
             : "the program's backend is another file than opdiff's, or has other variables such as GGML_*";
}

void check_model(const CheckRequest& request, const std::string& device, Results& results,
                 const ProgressListener& listener) {
  const Subject& subject = request.subject;
  if (onnx::is_onnx(subject)) return onnx::check_model(request, device, results, listener);
  listener({.device = device});
  std::unique_ptr<OpStream> run;
  try {
    run = subject.open(device);
  } catch (const Stopped& stop) {
    return blame_failed_load(subject, device, stop, results);
  }
  const Device used = run->info().device;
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
  Sampler sampler;
  const size_t first_finding = results.findings.size();
  const auto restart = [&](const std::set<std::string>& avoided) { return subject.open(device, avoided); };
  DeviceRun& summary = check_run(
      std::move(run), {request.depth, listener, second ? &*second : nullptr, false, &sampler, restart}, results);
  second.reset();
  probe_run(request, sampler, first_finding, results, listener);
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

}  // namespace

void replay_on(const CheckRequest& request, const std::string& device, Rig& rig, Results& results,
               const ProgressListener& listener) {
  const Subject& subject = request.subject;
  const size_t first_finding = results.findings.size();
  ReplayJob job{subject.path, device, false, subject.filter, known_ops()};
  const auto restart = [&](const std::set<std::string>& avoided) {
    job.avoided.insert_range(avoided);
    return rig.replay(job);
  };
  for (const bool as_graphs : {false, true}) {
    job.as_graphs = as_graphs;
    std::unique_ptr<OpStream> run;
    try {
      run = rig.replay(job);
    } catch (const Stopped& stop) {
      throw load_error(subject, device, stop);
    }
    DeviceRun& summary = check_run(
        std::move(run), {.depth = request.depth, .listener = listener, .is_second_look = as_graphs, .restart = restart},
        results);
    summary.mode = as_graphs ? "whole graphs" : "each op alone";
    if (summary.ops <= 1) break;
  }
  DeviceRun& last = results.runs.back();
  if (!request.probes) last.not_probed = "--no-probes";
  if (!request.probes) return;
  run_probes(sample_of(*subject.open("")), rig, {request.depth, last.info.threads, request.sweep, true, listener},
             first_finding, results);
}

Results check(const CheckRequest& request, const ProgressListener& listener) {
  const Subject& subject = request.subject;
  if (subject.kind() == Subject::Kind::model) {
    return on_each_device(
        request, [&](const std::string& device, Results& results) { check_model(request, device, results, listener); });
  }
  Results results{.subject = subject.name()};
  Sampler sampler;
  DeviceRun& run =
      check_run(subject.open(""), {.depth = request.depth, .listener = listener, .sampler = &sampler}, results);
  if (subject.kind() == Subject::Kind::recording) {
    run.mode = "as recorded";
    run.not_probed = "that takes a device, and `opdiff replay`";
    if (run.info.needs_replay)
      results.note_unchecked("this reproducer's fault shows only in `opdiff replay` on its device");
  } else if (run.ops == 0) {
    return results;
  } else if (request.probes) {
    run.not_probed = why_not_probed(run.info);
  }
  probe_run(request, sampler, 0, results, listener);
  if (request.sweep.time.count() > 0 && !run.probes) results.note_unchecked("there was no sweep: " + run.not_probed);
  return results;
}

Results replay(const CheckRequest& request, const ProgressListener& listener) {
  return on_each_device(request, [&](const std::string& device, Results& results) {
    if (onnx::is_onnx(request.subject)) return onnx::replay_trace(request, device, results, listener);
    Rig rig(device, request.subject.timeout);
    replay_on(request, device, rig, results, listener);
  });
}

}  // namespace opdiff
