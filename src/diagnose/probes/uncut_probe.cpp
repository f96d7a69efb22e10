#include "diagnose/probes/uncut_probe.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "diagnose/probes/op_probe.h"
#include "diagnose/probes/sampler.h"
#include "diagnose/symptoms.h"
#include "judge/group.h"
#include "reference/ggml/rules.h"

namespace opdiff {
namespace {

using enum Judgement::Outcome;
using Clock = std::chrono::steady_clock;

// NaN in every real type. The ops are right over it one by one, and must be so together.
constexpr uint8_t poison = 0xFF;

struct Range {
  int begin, end;

  int size() const { return end - begin; }
};

uint64_t digest(const TrialResult& result) {
  uint64_t sum = 0;
  for (const Tensor& output : result.outputs) {
    if (output) sum = trace::checksum(std::span(output.data, output.byte_span()), sum);
  }
  return sum;
}

class Bisection {
 public:
  Bisection(Rig& rig, const UncutProbe& probe) : rig_(rig), probe_(probe) {}

  UncutResults run() {
    const Range all{0, rig_.mounted().size()};
    try {
      const Clock::time_point start = Clock::now();
      const uint64_t alone = digest(run_alone(all));
      time_alone_ = Clock::now() - start;
      const uint64_t together = digest(run(all));
      const Clock::time_point deadline = Clock::now() + probe_.patience;
      const int fewest_runs = together == alone ? 1 : 2;
      const auto wants_more = [&](int runs) {
        return runs < fewest_runs || (runs < runs_for_a_race && Clock::now() < deadline);
      };
      for (int runs = 1; is_steady_ && wants_more(runs); ++runs) is_steady_ = digest(run(all)) == together;
      // Sums in a varying order make every run differ, and then further runs tell no more than the first.
      may_race_ = !is_steady_ && digest(run_alone(all)) == alone;
      if (together != alone || !is_steady_) {
        // A difference of one bit may need these very values, so each part must start from what the whole computes.
        rig_.remount(values_alone(all));
        split(all, together);
      }
    } catch (const Stopped& stop) {
      // Each step towards a hang costs the whole time limit, and the time that these ops need is known.
      const std::chrono::milliseconds timeout = rig_.timeout();
      if (time_alone_) {
        rig_.set_timeout(std::min(
            timeout, std::chrono::ceil<std::chrono::milliseconds>(std::chrono::seconds(20) + 4 * *time_alone_)));
      }
      blame_stop(stop);
      rig_.set_timeout(timeout);
    }
    for (Finding& finding : results_.findings) finding.fill = poison, finding.threads = probe_.threads;
    return std::move(results_);
  }

 private:
  TrialResult run(Range range, std::vector<int> cuts = {}, bool returns_all = false) {
    last_ = {.begin = range.begin,
             .end = range.end,
             .cuts = std::move(cuts),
             .fill = poison,
             .threads = probe_.threads,
             .returns_all = returns_all};
    return rig_.run(last_);
  }

  TrialResult run_alone(Range range) {
    std::vector<int> cuts(range.size() - 1);
    std::ranges::iota(cuts, range.begin + 1);
    return run(range, std::move(cuts));
  }

  int tries() const { return may_race_ ? runs_for_a_race : 1; }

  // Returns whether the range holds a group.
  bool examine(Range range) {
    if (range.size() < 2) return false;
    const uint64_t alone = digest(run_alone(range));
    for (int i = 0; i < tries(); ++i) {
      const uint64_t together = digest(run(range));
      if (together == alone) continue;
      split(range, together);
      return true;
    }
    return false;
  }

  void split(Range range, uint64_t together) {
    const int middle = range.begin + range.size() / 2;
    const auto examine_both = [&](Range left, Range right) {
      const bool is_in_left = examine(left);
      return examine(right) || is_in_left;
    };
    if (is_steady_) {
      std::vector<int> cuts(range.size() - 1);
      std::ranges::iota(cuts, range.begin + 1);
      std::ranges::stable_sort(cuts, {}, [&](int cut) { return std::abs(cut - middle); });
      const auto harmless = std::ranges::find_if(cuts, [&](int cut) { return digest(run(range, {cut})) == together; });
      if (harmless != cuts.end() && examine_both({range.begin, *harmless}, {*harmless, range.end})) return;
    } else if (constexpr int shared = longest_group / 2; range.size() > 2 * shared + 2) {
      if (examine_both({range.begin, middle + shared}, {middle - shared, range.end})) return;
    }
    conclude(range);
  }

  struct Verdict {
    std::optional<Finding> fault;
    std::string unjudged;
  };

  void conclude(Range range) {
    Verdict verdict = judge(range);
    const std::string name = group_name(std::span(rig_.mounted().ops).subspan(range.begin, range.size()));
    if (verdict.fault) {
      if (verdict.fault->evidence.size() > 1)
        narrow(range, *verdict.fault, [&](Range smaller) { return judge(smaller).fault; });
      results_.findings.push_back(std::move(*verdict.fault));
    } else if (!verdict.unjudged.empty()) {
      results_.unjudged_groups.push_back(name + " was not judged as a group, because " + verdict.unjudged);
    } else if (is_steady_) {
      ++results_.right_groups[name];
    }
  }

  // Drops ops from both ends for as long as the fault stays, many at a time while it can.
  template <typename Find>
  static void narrow(Range range, Finding& fault, Find find) {
    for (const bool is_front : {false, true}) {
      for (int step = range.size() / 2; step > 0;) {
        const Range smaller = is_front ? Range{range.begin + step, range.end} : Range{range.begin, range.end - step};
        std::optional<Finding> still = smaller.size() > 1 ? find(smaller) : std::nullopt;
        if (still) std::tie(range, fault) = std::pair(smaller, std::move(*still));
        if (!still) step /= 2;
      }
    }
  }

  Fragment values_alone(Range range) {
    Fragment alone = rig_.mounted().slice(range.begin, range.end);
    const TrialResult result = run(range, {}, true);
    for (int i = 0; Op& op : alone.ops) {
      for (size_t s = 0; s < op.inputs.size(); ++s) {
        const Tensor& read = result.inputs[i][s];
        if (read && std::memcmp(read.data, op.inputs[s].data, read.byte_span()) != 0)
          alone.keep_copy(op.inputs[s] = read);
      }
      alone.keep_copy(op.output = result.outputs[i++]);
    }
    return alone;
  }

  Verdict judge(Range range) {
    const Fragment alone = values_alone(range);
    std::vector<Arithmetic> arithmetic;
    for (const Op& op : alone.ops) {
      const Judgement judgement = judge_.judge(op, *find_ggml_rule(op));
      if (judgement.outcome == wrong) {
        Finding fault = describe_fault(op, judgement);
        fault.evidence = alone.slice(std::ssize(arithmetic), std::ssize(arithmetic) + 1);
        return {std::move(fault)};
      }
      if (judgement.outcome != right)
        return {.unjudged = judgement.outcome == not_judged ? judgement.reason : full_op_name(op) + " overflows"};
      arithmetic.push_back(judgement.arithmetic);
    }
    Verdict verdict;
    std::map<uint64_t, bool> is_wrong;
    Rate rate;
    for (; rate.runs < tries(); ++rate.runs) {
      const TrialResult together = run(range);
      const auto [known, is_new] = is_wrong.try_emplace(digest(together));
      if (is_new) {
        const auto [index, judgement] = judge_group(alone.ops, arithmetic, together.outputs);
        known->second = judgement.outcome == wrong;
        if (judgement.outcome == not_judged) verdict.unjudged = judgement.reason;
        if (known->second && !verdict.fault)
          verdict.fault = describe_group_fault(alone, index, together.outputs[index], judgement);
      }
      rate.failures += known->second;
    }

    if (verdict.fault && rate.failures < rate.runs) {
      verdict.fault->kind = FaultKind::flaky;
      verdict.fault->rate = rate;
    }
    return verdict;
  }

  void blame_stop(const Stopped& first) {
    const Trial trial = last_;
    const auto stop_in = [&](Range range) -> std::optional<Finding> {
      try {
        run(range);
        return std::nullopt;
      } catch (const Stopped& stop) {
        if (stop.cause == Stopped::Cause::killed) throw Error(stop.what());
        return describe_stop(rig_.mounted().slice(range.begin, range.end), stop);
      }
    };
    if (first.cause == Stopped::Cause::killed) throw Error(first.what());
    const Range range{trial.begin, trial.end};
    Finding fault = describe_stop(rig_.mounted().slice(range.begin, range.end), first);
    for (int i = range.begin; i < range.end; ++i) {
      if (std::optional<Finding> single = stop_in({i, i + 1})) return results_.findings.push_back(std::move(*single));
    }
    narrow(range, fault, stop_in);
    results_.findings.push_back(std::move(fault));
  }

  Rig& rig_;
  const UncutProbe& probe_;
  Judge judge_;
  UncutResults results_;
  Trial last_;
  bool is_steady_ = true;
  bool may_race_ = false;
  std::optional<Clock::duration> time_alone_;
};

}  // namespace

UncutResults probe_uncut(Rig& rig, const UncutProbe& probe) { return Bisection(rig, probe).run(); }

}  // namespace opdiff
