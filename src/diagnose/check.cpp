#include "diagnose/check.h"

#include <algorithm>

#include "base/error.h"
#include "reference/ggml/rules.h"

namespace opdiff {
namespace {

LlamaJob job_on(const CheckRequest& request, const std::string& device) {
  LlamaJob job = request.job;
  job.device = device;
  for (const Rule& rule : ggml_rules()) job.known_ops.insert(rule.full_name());
  return job;
}

Error load_error(const LlamaJob& job, const EngineStopped& stop) {
  return Error{job.model + ": llama.cpp stopped while loading it on " + job.device + ": " + stop.what()};
}

// llama.cpp also aborts on some damaged files, so a device is to blame only if the CPU can load the model.
void blame_failed_load(const CheckRequest& request, const LlamaJob& job, const EngineStopped& stop, Results& results) {
  if (stop.cause == EngineStopped::Cause::killed) throw load_error(job, stop);
  try {
    const LlamaRun on_cpu(job_on(request, "CPU"), request.timeout);
  } catch (const EngineStopped&) {
    throw load_error(job, stop);
  }
  results.add({.kind = stop.cause == EngineStopped::Cause::hang ? FaultKind::hang : FaultKind::crash,
               .backend = job.device,
               .where = "while loading the model, which the CPU can load",
               .look = stop.what()});
}

void check_device(const CheckRequest& request, const std::string& device, Results& results,
                  const ProgressListener& listener) {
  listener({.device = device});
  const LlamaJob job = job_on(request, device);
  std::optional<LlamaRun> run;
  try {
    run.emplace(job, request.timeout);
  } catch (const EngineStopped& stop) {
    return blame_failed_load(request, job, stop, results);
  }
  const records::Loaded& loaded = run->loaded();
  DeviceRun& summary = results.runs.emplace_back(loaded.device, loaded.prompt_tokens, loaded.decode_steps);

  std::optional<SecondRun> second;
  const bool is_its_own_baseline = request.devices.empty() && strcasecmp(device.c_str(), request.against.c_str()) == 0;
  if (!request.against.empty() && !is_its_own_baseline) {
    const LlamaJob second_job = job_on(request, request.against);
    try {
      second.emplace(second_job, request.timeout, summary.drift.emplace());
    } catch (const EngineStopped& stop) {
      throw load_error(second_job, stop);
    }
  }
  RunCheck(*run, request.depth, results, summary, listener).check(second ? &*second : nullptr);

  if (!summary.ops_by_backend.contains(loaded.device.name)) {
    const char* hint = loaded.device.kind == "accelerator" ? "it takes only large products, so try a longer prompt"
                                                           : "llama.cpp gave them all to other backends";
    results.unchecked.push_back(loaded.device.name + " ran no op: " + hint);
  }
}

}  // namespace

Results check_model(const CheckRequest& request, const ProgressListener& listener) {
  std::vector<std::string> devices = request.devices;
  if (devices.empty()) {
    for (const Device& device : list_devices().list) {
      if (device.kind != "accelerator") devices.push_back(device.name);
    }
    std::ranges::stable_partition(devices, [](const std::string& name) { return name == "CPU"; });
  }
  Results results{.model = request.job.model};
  for (const std::string& device : devices) check_device(request, device, results, listener);
  return results;
}

}  // namespace opdiff
