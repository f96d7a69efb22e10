#include "cli/commands.h"

#include <cstdio>
#include <format>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "cli/prompt.h"
#include "diagnose/onnx/backend.h"
#include "diagnose/onnx/check.h"
#include "diagnose/record.h"
#include "engines/llama_run.h"
#include "formats/recording.h"
#include "report/json.h"
#include "report/model_listing.h"
#include "report/ops_table.h"
#include "report/progress_line.h"
#include "report/terminal.h"
#include "report/trace_listing.h"

namespace opdiff {
namespace {

int exit_status(Verdict verdict) { return verdict == Verdict::pass ? 0 : verdict == Verdict::fail ? 1 : 3; }

void print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) throw system_error("standard output");
}

bool writes_json_file(const Options& options) { return options.json && options.json != "-"; }

void emit(const Options& options, const std::string& text, const std::string& json) {
  print(options.json == "-" ? json : text);
  if (writes_json_file(options)) write_atomically(*options.json, json);
}

// Completes the subject, and refuses what cannot work before any long run.
void prepare(Options& options) {
  Subject& subject = options.request.subject;
  if (subject.path.empty() == subject.program.empty())
    throw Error("name one subject: a model, a trace, or -- PROGRAM ARGS");
  subject.timeout = options.reproducers.timeout =
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(options.timeout_seconds));
  subject.filter.takes_step(0);
  if (options.sweeps) options.request.sweep.time = std::chrono::duration<double>(options.sweep_seconds);
  subject.keeps_standard_output = options.json != "-";
  const bool is_onnx = onnx::is_onnx(subject);
  if (const std::string& misplaced = is_onnx ? options.ggml_option : options.onnx_option; !misplaced.empty())
    throw Error(std::format("{} is {}for ONNX, and {} is {}ONNX", misplaced, is_onnx ? "not " : "", subject.name(),
                            is_onnx ? "" : "not "));
  subject.onnx.seed = subject.job.seed;
  subject.onnx.runtime.threads = std::max(subject.job.threads, 0);
  options.reproducers.runtime = subject.onnx.runtime;
  if (subject.kind() == Subject::Kind::model) {
    choose_prompt(options.prompt, options.prompt_file, subject.job);
  } else if (!options.model_option.empty()) {
    const bool is_program = subject.kind() == Subject::Kind::program;
    throw Error(options.model_option + " is for models; " +
                (is_program ? "a program takes its own options after --"
                            : "a trace holds its inputs, and `opdiff replay` runs it on a device"));
  }
  std::vector<std::string> inputs = subject.files();
  if (options.prompt_file) inputs.push_back(*options.prompt_file);
  if (writes_json_file(options)) check_output_path(*options.json, inputs);
  if (!options.trace.empty()) check_output_path(options.trace, inputs);
}

// A program writes to the terminal itself.
template <typename Job>
auto with_progress(const Options& options, Job job) {
  ProgressLine line;
  return job([&](const Progress& progress) {
    if (options.request.subject.program.empty()) line.show(progress);
  });
}

int report(const Options& options, Results results) {
  write_reproducers(results, options.reproducers);
  emit(options, to_terminal_text(results, options.verbose), to_json_text(results));
  return exit_status(results.verdict());
}

}  // namespace

int run_check(Options options) {
  prepare(options);
  options.reproducers.may_use_devices = options.request.subject.kind() != Subject::Kind::recording;
  if (options.sweeps && !options.reproducers.may_use_devices)
    throw Error("--sweep needs a device: use `opdiff replay` for a trace");
  return report(options, with_progress(options, [&](const ProgressListener& listener) {
                  return check(options.request, listener);
                }));
}

int run_replay(Options options) {
  const Subject& subject = options.request.subject;
  if (subject.kind() != Subject::Kind::recording)
    throw Error(subject.name() + ": is not a trace; `opdiff record` makes one");
  prepare(options);
  return report(options, with_progress(options, [&](const ProgressListener& listener) {
                  return replay(options.request, listener);
                }));
}

int run_record(Options options) {
  if (options.trace.empty()) throw Error("-o: the name of the trace is empty");
  prepare(options);
  const std::vector<std::string>& devices = options.request.devices;
  if (devices.size() > 1) throw Error("--device: a trace holds the run of one device");
  const char* usual_device = onnx::is_onnx(options.request.subject) ? onnx::default_device : "CPU";
  const Recorded recorded = with_progress(options, [&](const ProgressListener& listener) {
    return record(options.request.subject, devices.empty() ? usual_device : devices.front(), options.trace, listener);
  });
  print(printable(std::format("{}: {}, {}{}{}", options.trace, counted(recorded.ops, "op"), size_text(recorded.bytes),
                              recorded.remark.empty() ? "" : "; ", recorded.remark)) +
        "\n");
  return exit_status(recorded.verdict);
}

int run_show(const Subject& subject) {
  if (subject.kind() == Subject::Kind::model && onnx::is_onnx(subject)) {
    print(model_listing(subject.path, subject.filter));
    return 0;
  }
  return show_trace(*filtered(open_recording(subject.path), subject.filter), print) ? 0 : 3;
}

int run_devices(const Options& options) {
  if (writes_json_file(options)) check_output_path(*options.json, {});
  Devices found = list_devices();
  found.list.append_range(onnx::list_devices(options.request.subject.onnx.runtime));
  emit(options, to_terminal_text(found), to_json_text(found));
  return 0;
}

int run_ops() {
  print(ops_table());
  return 0;
}

}  // namespace opdiff
