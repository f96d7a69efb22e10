#include "report/drift_lines.h"

#include <algorithm>
#include <cmath>

namespace opdiff {
namespace {

// The tensors where the drift first passes ten times the last one listed, which shows where it comes in.
std::vector<TensorDrift> largest_rises(const std::vector<TensorDrift>& tensors) {
  std::vector<TensorDrift> rises;
  for (const TensorDrift& tensor : tensors) {
    const bool starts_phase = rises.empty() || (rises.back().step == 0) != (tensor.step == 0);
    if (tensor.nmse > (starts_phase ? 0 : 10 * rises.back().nmse)) rises.push_back(tensor);
  }
  return rises;
}

}  // namespace

void add_drift(Lines& out, const Drift& drift, bool every_tensor) {
  out.add("  drift from {}, accumulated; it is no verdict, since honest rounding adds up too", drift.against);
  const std::vector<TensorDrift> shown = every_tensor ? drift.tensors : largest_rises(drift.tensors);
  if (!shown.empty()) out.add("    {:>4}  {:>8}  {:>9}  {:<10}  tensor", "step", "NMSE", "cosine", "op itself");
  for (const TensorDrift& t : shown) {
    out.add("    {:>4}  {:>8.1e}  {:>9.6f}  {:<10}  {} {}", t.step, t.nmse, t.cosine, t.local_verdict, t.op, t.name);
  }
  if (!every_tensor) {
    out.add("    {} compared; {}", counted(std::ssize(drift.tensors), "tensor"),
            shown.empty() ? "all are identical" : "each tenfold rise is shown, and --verbose lists all");
  }
  if (drift.unmatched > 0) out.add("    {} had no counterpart on {}", counted(drift.unmatched, "op"), drift.against);
  if (!drift.logits.empty()) {
    const auto is_less = [](double a, double b) {
      return a < b || (std::isnan(b) && !std::isnan(a));
    };  // A NaN is the worst.
    const LogitsDrift worst = std::ranges::max(drift.logits, is_less, &LogitsDrift::kl_divergence);
    const auto agreeing =
        std::ranges::count_if(drift.logits, [](const auto& l) { return l.top_token == l.other_top_token; });
    out.add("    logits: KL divergence up to {:.2g} (step {}); the same top token in {} of {}", worst.kl_divergence,
            worst.step, agreeing, counted(std::ssize(drift.logits), "step"));
  }
}

}  // namespace opdiff
