#include "diagnose/probes/probes.h"

#include <algorithm>

#include "base/error.h"
#include "diagnose/probes/op_probe.h"
#include "diagnose/probes/order_probe.h"
#include "diagnose/probes/sweep.h"
#include "diagnose/probes/uncut_probe.h"
#include "diagnose/symptoms.h"

namespace opdiff {
namespace {

using enum FaultKind;

void add_to_last_run(Finding finding, Results& results) {
  finding.run = std::ssize(results.runs) - 1;
  finding.steps_are_tokens = results.runs.back().info.prompt_tokens > 0;
  results.add(std::move(finding), true);
}

class Probes {
 public:
  Probes(Rig& rig, const ProbeOptions& options, Results& results)
      : rig_(rig), options_(options), results_(results), run_(results.runs.back()), counts_(run_.probes.emplace()) {}

  // A wrong value may come from a race, from unset memory, or from another op's stray write.
  void classify(size_t first) {
    std::vector<Finding> found(results_.findings.begin() + first, results_.findings.end());
    results_.findings.resize(first);
    for (Finding& finding : found) attempt([&] { classify(finding); });
    for (Finding& finding : found) results_.add(std::move(finding));
  }

  void probe(const Sample& sample) {
    Progress progress{.device = run_.info.device.name, .run = &run_.info, .stage = "probing"};
    progress.total = std::ssize(sample.ops) + std::ssize(sample.stretches);
    const auto advance = [&] {
      ++progress.done;
      progress.faults = std::ssize(results_.findings);
      if (options_.listener) options_.listener(progress);
    };
    for (const SampledOp& sampled : sample.ops) attempt([&] { probe_alone(sampled); }), advance();
    for (const Fragment& stretch : sample.stretches) attempt([&] { probe_together(stretch); }), advance();
    if (options_.sweep.time.count() > 0) sweep(sample);
    if (!sample.failure.empty()) give_up(sample.failure);
    note_skipped();
    for (const Finding& finding : results_.findings) {
      if (finding.run + 1 == std::ssize(results_.runs)) counts_.fused_groups.erase(group_name(finding));
    }
  }

  void drop_victims(size_t first) {
    std::set<std::string> unsafe;
    for (const Finding& finding : results_.findings) {
      if (finding.kind == stray_write) unsafe.insert(finding.backend);
    }
    const auto is_victim = [&](const Finding& finding) {
      return unsafe.contains(finding.backend) && (finding.is_right_alone || !finding.is_backends_fault);
    };
    std::vector<Finding>& findings = results_.findings;
    findings.erase(std::remove_if(findings.begin() + first, findings.end(), is_victim), findings.end());
  }

 private:
  void give_up(const std::string& reason) {
    results_.note_unchecked(run_.info.device.name + " was not probed in full: " + reason);
  }

  // A lack of room for one probe must not cost the others. Several failures mean that the device cannot go on.
  void attempt(const std::function<void()>& step) try {
    constexpr int most_failures = 8;
    if (failures_ < most_failures) step();
  } catch (const Error& error) {
    ++failures_;
    give_up(error.what());
  }

  void note_skipped() {
    for (const auto& [backend, ops] : run_.arithmetic) {
      for (const auto& [op, counts] : ops) {
        if (counts.contains(Arithmetic::like_cpu)) counts_.skipped.insert(op);
      }
    }
    if (run_.info.filter.contains("--ops") || run_.info.filter.contains("--names"))
      counts_.skipped.insert("groups with an op that the filter leaves out");
  }

  std::string device(const Fragment& fragment) const {
    return options_.is_replay ? run_.info.device.name : device_of(fragment.ops.front().backend, run_.info.device);
  }

  bool has_fault(const Op& op) const {
    const auto is_about = [&](const Finding& f) {
      return f.members.empty() && f.op == op.op && f.variant == op.variant && !f.is_right_alone &&
             f.is_backends_fault &&
             (options_.is_replay ? run_.info.device.name.ends_with(f.backend) : f.backend == op.backend);
    };
    return std::ranges::any_of(results_.findings, is_about);
  }

  bool mount_alone(const Fragment& fragment) { return rig_.mount(fragment, device(fragment)).front().empty(); }

  void classify(Finding& finding) {
    const bool is_of_values = (finding.kind == wrong_value || finding.kind == non_finite) && finding.is_backends_fault;
    if (!(is_of_values || finding.kind == crash) || finding.evidence.size() != 1 ||
        finding.arithmetic == Arithmetic::like_cpu || !mount_alone(finding.evidence)) {
      return;
    }
    std::optional<Finding> alone = probe_op(rig_, {.runs = 2 * runs_for_a_race, .threads = options_.threads});
    finding.is_right_alone = !alone;
    if (!alone || !std::ranges::contains(std::array{flaky, stray_write, uninitialised_read}, alone->kind)) return;
    alone->run = finding.run;
    alone->steps_are_tokens = finding.steps_are_tokens;
    alone->occurrences = finding.occurrences;
    alone->in_prompt = finding.in_prompt;
    alone->in_decode = finding.in_decode;
    finding = std::move(*alone);
  }

  void probe_alone(const SampledOp& sampled) {
    const Op& op = sampled.fragment.ops.front();
    if (has_fault(op)) return;
    if (!mount_alone(sampled.fragment)) {
      counts_.skipped.insert(full_op_name(op));
      return;
    }
    const auto runs = static_cast<int>(std::max<int64_t>(runs_for_a_race - sampled.occurrences, 0));
    std::optional<Finding> finding = probe_op(
        rig_,
        {.runs = runs, .threads = options_.threads, .depth = options_.depth, .right_result = sampled.right_result});
    ++counts_.ops;
    if (finding && finding->is_backends_fault) add_to_last_run(std::move(*finding), results_);
  }

  // Its ops that are at fault alone, or that the device lacks, cut it into pieces.
  std::vector<Fragment> sound_pieces(const Fragment& stretch) {
    const std::vector<std::string> refusals = rig_.mount(stretch, device(stretch));
    std::vector<Fragment> pieces;
    for (int begin = 0, end = 0; end <= stretch.size(); ++end) {
      if (end < stretch.size() && refusals[end].empty() && !has_fault(stretch.ops[end])) continue;
      if (end - begin > 1) pieces.push_back(stretch.slice(begin, end, Views::all));
      begin = end + 1;
    }
    return pieces;
  }

  void probe_together(const Fragment& stretch) {
    for (const Fragment& piece : sound_pieces(stretch)) {
      if (piece.size() < stretch.size()) rig_.mount(piece, device(piece));
      // The CPU's threads all meet after each op, so its ops cannot race with each other.
      const std::chrono::milliseconds patience(device(piece) == "CPU" ? 0 : 500);
      UncutResults uncut = probe_uncut(rig_, {options_.threads, patience});
      counts_.uncut_ops += piece.size();
      for (const auto& [name, count] : uncut.right_groups) counts_.fused_groups[name] += count;
      for (const std::string& reason : uncut.unjudged_groups) results_.note_unchecked(reason);
      for (Finding& finding : uncut.findings) add_to_last_run(std::move(finding), results_);
      pieces_.push_back(piece);
      if (!options_.is_replay) continue;  // A run's own order has been checked.
      rig_.mount(as_built(piece), device(piece));
      if (std::optional<Finding> finding = probe_order(rig_)) add_to_last_run(std::move(*finding), results_);
    }
  }

  void sweep(const Sample& sample) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point deadline = Clock::now() + std::chrono::ceil<Clock::duration>(options_.sweep.time);
    const std::vector<SweepCase> cases = sweep_cases(sample.ops, pieces_, options_.sweep.seed);
    Progress progress{
        .device = run_.info.device.name, .run = &run_.info, .total = std::ssize(cases), .stage = "sweeping"};
    counts_.sweep_cases = std::ssize(cases);
    for (auto next = cases.begin(); next != cases.end() && Clock::now() < deadline; ++next) {
      if (std::ranges::none_of(next->source->ops, [&](const Op& op) { return has_fault(op); }))
        attempt([&] { try_case(*next); });
      progress.done = ++counts_.sweep_done;
      progress.faults = std::ssize(results_.findings);
      if (options_.listener) options_.listener(progress);
    }
  }

  void try_case(const SweepCase& one) {
    const std::optional<Fragment> varied = one.make();
    const auto is_refused = [](const std::string& refusal) { return !refusal.empty(); };
    if (!varied || std::ranges::any_of(rig_.mount(*varied, device(*varied)), is_refused)) return;
    ++counts_.sweep_ran;
    const int threads = one.threads > 0 ? one.threads : options_.threads;
    std::vector<Finding> findings;
    if (varied->size() > 1) {
      UncutResults uncut = probe_uncut(rig_, {threads});
      if (!uncut.unjudged_groups.empty()) --counts_.sweep_ran;
      findings = std::move(uncut.findings);
    } else if (std::optional<Finding> finding =
                   probe_op(rig_, {.runs = one.threads > 0 ? runs_for_a_race : 0, .threads = threads})) {
      findings.push_back(std::move(*finding));
    }
    for (Finding& finding : findings) {
      finding.variation = one.description;
      if (finding.is_backends_fault) add_to_last_run(std::move(finding), results_);
    }
  }

  Rig& rig_;
  const ProbeOptions& options_;
  Results& results_;
  DeviceRun& run_;
  ProbeCounts& counts_;
  std::vector<Fragment> pieces_;
  int failures_ = 0;
};

}  // namespace

// The device GPUOpenCL has the backend OpenCL.
std::string device_of(const std::string& backend, const Device& device) {
  return device.name.ends_with(backend) ? device.name : backend;
}

void check_order(const Sample& sample, Results& results) {
  for (const Fragment& stretch : sample.stretches) {
    if (std::optional<Finding> finding = find_misorder(stretch)) add_to_last_run(std::move(*finding), results);
  }
  for (const Finding& finding : sample.misorders) {
    if (std::ranges::none_of(results.findings, [&](const Finding& known) { return known.is_same_bug(finding); }))
      add_to_last_run(finding, results);
  }
}

void run_probes(const Sample& sample, Rig& rig, const ProbeOptions& options, size_t first_finding, Results& results) {
  Probes probes(rig, options, results);
  probes.classify(first_finding);
  probes.probe(sample);
  probes.drop_victims(first_finding);
}

}  // namespace opdiff
