#include "diagnose/reproduce/reproducer.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/output_file.h"
#include "diagnose/check.h"
#include "diagnose/onnx/reproducer.h"
#include "diagnose/reproduce/anonymise.h"
#include "diagnose/reproduce/recurrence.h"
#include "diagnose/reproduce/shrink.h"
#include "diagnose/reproduce/standalone.h"
#include "formats/trace_writer.h"

namespace opdiff {
namespace {

using namespace std::chrono_literals;

constexpr auto time_to_shrink = 20s;
constexpr uint32_t tries_to_anonymise = 16;

// The name is safe in a shell, and no file has it yet.
std::string free_stem(const std::string& folder, std::string name) {
  name.resize(std::min<size_t>(name.size(), 100));
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  if (name.empty() || name.front() == '-') name.insert(0, "op");
  for (int copy = 1;; ++copy) {
    std::string stem = std::filesystem::path(folder) / (name + (copy > 1 ? "." + std::to_string(copy) : ""));
    const auto is_taken = [&](const char* suffix) { return std::filesystem::exists(stem + suffix); };
    if (std::ranges::none_of(std::array{"", ".trace", ".cpp"}, is_taken)) return stem;
  }
}

bool is_stop(const Finding& finding) { return finding.kind == FaultKind::crash || finding.kind == FaultKind::hang; }

class Maker {
 public:
  Maker(const Finding& finding, const RunInfo& info, const ReproducerOptions& options, Rig& rig)
      : finding_(finding),
        options_(options),
        rig_(rig),
        info_(info),
        device_(device_of(finding.backend, info.device)) {}

  Reproducer make() {
    try {
      const std::optional<Finding> fault = smallest();
      if (options_.anonymise) {
        write(anonymous(fault.value_or(finding_)), fault.has_value());
      } else {
        write(fault.value_or(finding_), fault.has_value());
      }
    } catch (const std::runtime_error& error) {
      result_.remark = error.what();
    }
    return result_;
  }

 private:
  std::optional<Finding> shows(const Fragment& ops) { return same_fault(finding_, ops, rig_, device_); }

  std::optional<Finding> smallest() try {
    if (!options_.may_use_devices) {
      result_.remark = "`opdiff replay` on the device shrinks and confirms it";
      return std::nullopt;
    }
    // Every try that shows a hang takes the whole time limit, and small ops need no long one.
    const bool is_hang = finding_.kind == FaultKind::hang;
    std::optional<Finding> whole = is_hang ? finding_ : recurrence(finding_, rig_, device_);
    if (!whole) {
      result_.remark = "the fault does not show when these ops run again by themselves";
      return std::nullopt;
    }
    if (is_hang) rig_.set_timeout(std::min<std::chrono::milliseconds>(options_.timeout, 5s));
    Finding small = shrink(
        *whole, [&](const Fragment& ops) { return shows(ops); }, std::chrono::steady_clock::now() + time_to_shrink);
    rig_.set_timeout(options_.timeout);
    // Then the shrinking has led to a fault that is not this one.
    const bool fails_on_cpu =
        finding_.is_backends_fault && device_ != "CPU" && any_fault(finding_, small.evidence, rig_, "CPU");
    return fails_on_cpu ? whole : small;
  } catch (const Error& error) {
    rig_.set_timeout(options_.timeout);
    result_.remark = std::string("it could not be run again: ") + error.what();
    return std::nullopt;
  }

  Finding anonymous(const Finding& fault) {
    for (uint32_t seed = 0; seed < tries_to_anonymise && result_.remark.empty(); ++seed) {
      if (std::optional<Finding> still = shows(anonymised(fault.evidence, seed))) {
        result_.is_anonymous = true;
        info_.subject = info_.filter = "";
        return std::move(*still);
      }
    }
    throw Error("none was written, since it would hold the subject's values: " +
                (result_.remark.empty() ? "generated ones do not show the fault" : result_.remark));
  }

  // The results that the ops give on the device, where they have none.
  void complete(Fragment& ops) {
    rig_.mount(ops, device_);
    for (int i = 0; i < ops.size(); ++i) {
      Tensor& output = ops.ops[i].output;
      if (output.data == nullptr) ops.keep_copy(output = rig_.run({.begin = i, .end = i + 1}).outputs.front());
    }
  }

  void write(Finding fault, bool can_run) {
    std::optional<Stopped> stop;
    if (is_stop(fault) && fault.evidence.size() == 1) {
      stop.emplace(fault.kind == FaultKind::hang ? Stopped::Cause::hang : Stopped::Cause::crash,
                   result_.is_anonymous ? "" : fault.look);
    } else if (can_run && fault.evidence.size() > 1) {
      complete(fault.evidence);
    }
    info_.threads = fault.threads;
    info_.filter.clear();
    info_.needs_replay = fault.kind == FaultKind::stray_write || fault.evidence.size() > 1;
    const std::string bytes = trace_of(fault.evidence.ops, info_, stop);
    std::filesystem::create_directories(options_.folder);
    const std::string stem = free_stem(options_.folder, result_.is_anonymous ? fault.op : finding_.name);
    write_atomically(stem + ".trace", bytes);
    result_.path = stem + ".trace";
    result_.bytes = std::ssize(bytes);
    if (can_run) confirm();
    if (!options_.write_program) return;
    write_atomically(stem + ".cpp", standalone_program(fault, device_, can_run ? cpu_value(fault) : std::nullopt));
    result_.program = stem + ".cpp";
  }

  void confirm() {
    Results replayed;
    const bool is_hang = finding_.kind == FaultKind::hang;
    replay_on({.subject = {.path = result_.path, .timeout = options_.timeout},
               .probes = !is_hang || !finding_.members.empty()},
              device_, rig_, replayed, {});
    result_.is_confirmed =
        std::ranges::any_of(replayed.findings, [&](const Finding& found) { return found.is_same_bug(finding_); });
    if (!result_.is_confirmed) result_.remark = "a replay of it did not show the same fault";
  }

  std::optional<double> cpu_value(const Finding& fault) {
    if (!fault.worst || device_ == "CPU" ||
        !std::ranges::all_of(rig_.mount(fault.evidence, "CPU"), &std::string::empty))
      return std::nullopt;
    Dims at{};
    std::ranges::copy(fault.worst->index, at.begin());
    return rig_.run({.end = fault.evidence.size(), .returns_all = true}).outputs[fault.wrong_op].at(at);
  }

  const Finding& finding_;
  const ReproducerOptions& options_;
  Rig& rig_;
  RunInfo info_;
  std::string device_;
  Reproducer result_;
};

}  // namespace

void write_reproducers(Results& results, const ReproducerOptions& options) {
  std::optional<Rig> rig;
  int64_t run_of_rig = -1;
  for (Finding& finding : results.findings) {
    if (finding.evidence.ops.empty()) continue;
    const RunInfo& info = results.runs[finding.run].info;
    if (finding.evidence.ops.front().call) {
      finding.reproducer = onnx::write_reproducer(finding, info, free_stem(options.folder, finding.name), options);
      continue;
    }
    if (std::exchange(run_of_rig, finding.run) != finding.run) rig.emplace(info.device.name, options.timeout);
    finding.reproducer = Maker(finding, info, options, *rig).make();
  }
}

}  // namespace opdiff
