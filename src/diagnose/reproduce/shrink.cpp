#include "diagnose/reproduce/shrink.h"

#include <algorithm>
#include <set>
#include <utility>

#include "diagnose/reshape/resize.h"

namespace opdiff {
namespace {

// Shortest first, since those are the quickest to try. Kernels change just past a power of two, and a tail stays
// the same when whole tiles go.
std::set<int64_t> shorter_lengths(int64_t blocks) {
  std::set<int64_t> lengths{3, blocks - blocks / 2};
  for (int64_t tile = 1; tile < blocks; tile *= 2) lengths.insert({tile, tile + 1, tile + blocks % tile});
  std::erase_if(lengths, [&](int64_t length) { return length >= blocks; });
  return lengths;
}

// Some faults need the values at the worst element.
std::vector<int64_t> starts(const Finding& fault, const Axis& axis, int64_t length) {
  std::vector<int64_t> found;
  const auto add = [&](int64_t start) {
    start = std::min(start / axis.granule * axis.granule, axis.extent - length);
    if (!std::ranges::contains(found, start)) found.push_back(start);
  };
  for (const auto& [part, d] : axis.slots) {
    if (fault.worst && d < std::ssize(fault.worst->index) &&
        is_same(part, result_of(fault.evidence.ops[fault.wrong_op]))) {
      add(fault.worst->index[d] * axis.extent / part.layout.shape[d] / length * length);
    }
  }
  add(0);
  add(axis.extent);
  return found;
}

class Shrinker {
 public:
  Shrinker(Finding fault, const FaultTest& shows, std::chrono::steady_clock::time_point deadline)
      : fault_(std::move(fault)), shows_(shows), deadline_(deadline) {}

  Finding shrink() {
    if (fault_.symptom == Symptom::misordered) {
      drop_views();
      drop_ops();
    }
    for (bool has_shrunk = true; std::exchange(has_shrunk, false);) {
      std::set<std::pair<char, int64_t>> tried;
      for (;;) {
        const std::vector<Axis> axes = axes_of(fault_.evidence);
        const auto next =
            std::ranges::find_if(axes, [&](const Axis& axis) { return !tried.contains({axis.letter, axis.extent}); });
        if (next == axes.end()) break;
        const int64_t length = shorten(*next);
        has_shrunk |= length < next->extent;
        tried.emplace(next->letter, length);
      }
    }
    return std::move(fault_);
  }

 private:
  bool accept(const std::optional<Fragment>& smaller) {
    std::optional<Finding> still = smaller ? shows_(*smaller) : std::nullopt;
    if (still) fault_ = std::move(*still);
    return still.has_value();
  }

  bool has_time() const { return std::chrono::steady_clock::now() < deadline_; }

  void drop_views() {
    for (int i = fault_.evidence.size() - 1; i >= 0; --i) {
      for (int64_t view = std::ssize(fault_.evidence.ops[i].views) - 1; view >= 0 && has_time(); --view) {
        Fragment fewer = fault_.evidence;
        fewer.ops[i].views.erase(fewer.ops[i].views.begin() + view);
        accept(fewer);
      }
    }
  }

  // These have no shared memory to keep, so any op may go.
  void drop_ops() {
    for (int i = fault_.evidence.size() - 1; i >= 0 && has_time(); --i) {
      Fragment fewer = fault_.evidence;
      if (i > 0) fewer.ops[i - 1].views.append_range(fewer.ops[i].views);
      fewer.ops.erase(fewer.ops.begin() + i);
      if (fewer.size() > 1) accept(fewer);
    }
  }

  int64_t shorten(const Axis& axis) {
    for (const int64_t blocks : shorter_lengths(axis.extent / axis.granule)) {
      const int64_t length = blocks * axis.granule;
      for (const int64_t start : starts(fault_, axis, length)) {
        if (has_time() && accept(resized(fault_.evidence, axis, start, length))) return length;
      }
    }
    return axis.extent;
  }

  Finding fault_;
  const FaultTest& shows_;
  std::chrono::steady_clock::time_point deadline_;
};

}  // namespace

Finding shrink(Finding fault, const FaultTest& shows, std::chrono::steady_clock::time_point deadline) {
  return Shrinker(std::move(fault), shows, deadline).shrink();
}

}  // namespace opdiff
