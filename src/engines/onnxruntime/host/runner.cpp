#include "engines/onnxruntime/host/runner.h"

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "engines/onnxruntime/host/providers.h"
#include "engines/onnxruntime/host/values.h"

namespace opdiff::ort {
namespace {

constexpr size_t most_kept_sessions = 256;
constexpr int64_t largest_kept_model = 16 << 10;

void keep_log_line(void* log, OrtLoggingLevel severity, const char* /*category*/, const char* /*id*/,
                   const char* /*place*/, const char* message) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  static_cast<std::vector<std::string>*>(log)->emplace_back(message);
  if (severity == ORT_LOGGING_LEVEL_FATAL) std::fprintf(stderr, "%s\n", message);
}

// Sessions share one pool of threads. The judge runs between them, so its threads must not spin.
Owned<OrtEnv> make_environment(int threads, std::vector<std::string>& log) {
  const OrtApi& c = api();
  const auto pools = make(c.ReleaseThreadingOptions, c.CreateThreadingOptions);
  check(c.SetGlobalIntraOpNumThreads(pools.get(), threads));
  check(c.SetGlobalInterOpNumThreads(pools.get(), 1));
  check(c.SetGlobalSpinControl(pools.get(), 0));
  auto environment = make(c.ReleaseEnv, c.CreateEnvWithCustomLoggerAndGlobalThreadPools, keep_log_line, &log,
                          ORT_LOGGING_LEVEL_ERROR, "opdiff", pools.get());
  check(c.DisableTelemetryEvents(environment.get()));
  return environment;
}

// From lines such as "GraphTransformer ConstantFolding modified: 1 with status: OK".
std::vector<std::string> passes_in(const std::vector<std::string>& log) {
  constexpr std::string_view start = "GraphTransformer ";
  std::vector<std::string> passes;
  for (const std::string& line : log) {
    if (!line.starts_with(start) || !line.contains(" modified: ")) continue;
    std::string name = line.substr(start.size(), line.find(' ', start.size()) - start.size());
    if (!std::ranges::contains(passes, name)) passes.push_back(std::move(name));
  }
  return passes;
}

std::vector<Owned<OrtValue>> execute(OrtSession* session, const ValueList& inputs,
                                     const std::vector<std::string>& outputs) {
  std::vector<const char*> names;
  names.reserve(outputs.size());
  for (const std::string& name : outputs) names.push_back(name.c_str());
  std::vector<OrtValue*> values(names.size());
  check(api().Run(session, nullptr, inputs.names.data(), inputs.values.data(), inputs.values.size(), names.data(),
                  names.size(), values.data()));
  std::vector<Owned<OrtValue>> results;
  results.reserve(values.size());
  for (OrtValue* value : values) results.emplace_back(value, api().ReleaseValue);
  return results;
}

}  // namespace

Runner::Runner(Settings settings, std::string provider) try
    : settings_(std::move(settings)),
      provider_(std::move(provider)),
      environment_(make_environment(settings_.threads, log_)) {
  options_for({}, false);
} catch (const Failed& error) {
  throw Error(std::string("the provider cannot be set up: ") + error.what());
}

Owned<OrtSessionOptions> Runner::options_for(const Run& request, bool is_kept) const {
  const OrtApi& c = api();
  auto owned = make(c.ReleaseSessionOptions, c.CreateSessionOptions);
  OrtSessionOptions* options = owned.get();
  const auto set = [&](const char* key, const std::string& value) {
    check(c.AddSessionConfigEntry(options, key, value.c_str()));
  };
  check(c.DisablePerSessionThreads(options));
  check(c.SetSessionGraphOptimizationLevel(options, static_cast<GraphOptimizationLevel>(request.level)));
  if (is_kept) check(c.DisableCpuMemArena(options));  // Each arena would keep its largest tensors.
  // The C API tells neither which passes ran nor where nodes were placed, but the log does.
  const bool reads_log = request.lists_passes || short_provider_name(provider_) != "cpu";
  check(c.SetSessionLogSeverityLevel(options, reads_log ? ORT_LOGGING_LEVEL_VERBOSE : ORT_LOGGING_LEVEL_ERROR));
  if (!request.disabled_passes.empty()) {
    set("optimization.disable_specified_optimizers", joined(request.disabled_passes, ";"));
  }
  if (!request.save_as.empty()) {
    check(c.SetOptimizedModelFilePath(options, request.save_as.c_str()));
    set("session.optimized_model_external_initializers_file_name", "weights");
    set("session.disable_prepacking", "1");
  }
  append_provider(options, provider_, settings_.provider_options);
  return owned;
}

Runner::Session Runner::open_session(const Run& request, const Mapping& shared_memory, bool is_kept, Ran& answer) {
  const OrtApi& c = api();
  const Owned<OrtSessionOptions> options = options_for(request, is_kept);
  OrtSession* session = nullptr;
  OrtStatus* status = !request.model_path.empty()
                          ? c.CreateSession(environment_.get(), request.model_path.c_str(), options.get(), &session)
                          : c.CreateSessionFromArray(environment_.get(), shared_memory.bytes().data(),
                                                     request.model_bytes, options.get(), &session);
  answer.passes = passes_in(log_);
  check(status);
  const auto is_on_cpu = [](const std::string& line) { return line.contains("placed on [CPUExecutionProvider]"); };
  return {{session, c.ReleaseSession}, short_provider_name(provider_) != "cpu" && std::ranges::any_of(log_, is_on_cpu)};
}

Ran Runner::run(const Run& request, const Mapping& shared_memory) {
  using enum Failure;
  log_.clear();
  Ran answer;
  try {
    answer.failure = load;
    const bool is_kept = request.model_path.empty() && request.disabled_passes.empty() && !request.lists_passes &&
                         request.save_as.empty() && request.model_bytes <= largest_kept_model;
    std::optional<Session> once;
    const Session* session = nullptr;
    if (is_kept) {
      std::string key(reinterpret_cast<const char*>(shared_memory.bytes().data()), request.model_bytes);
      key += static_cast<char>(request.level);
      if (!kept_.contains(key)) {
        if (kept_.size() == most_kept_sessions) kept_.erase(kept_.begin());
        kept_.emplace(key, open_session(request, shared_memory, true, answer));
      }
      session = &kept_.at(key);
    } else {
      session = &once.emplace(open_session(request, shared_memory, false, answer));
    }
    answer.fell_back = session->fell_back;
    if (!request.save_as.empty()) return {};

    answer.failure = transfer;
    const ValueList inputs(request.inputs, shared_memory);
    answer.failure = Failure::run;
    const std::vector<Owned<OrtValue>> results = execute(session->session.get(), inputs, request.outputs);
    answer.failure = transfer;
    int64_t used_bytes = request.used_bytes;
    for (const Owned<OrtValue>& result : results)
      answer.outputs.push_back(place(result.get(), shared_memory, used_bytes));
    answer.failure = none;
  } catch (const Failed& error) {
    answer.message = error.what();
  }
  return answer;
}

}  // namespace opdiff::ort
