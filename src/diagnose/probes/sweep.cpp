#include "diagnose/probes/sweep.h"

#include <algorithm>
#include <format>
#include <random>

#include "diagnose/reshape/layouts.h"
#include "diagnose/reshape/resize.h"

namespace opdiff {
namespace {

using Source = std::shared_ptr<const Fragment>;

// Backends have kernels for each batch up to 8, and tiles of powers of two.
constexpr auto lengths = std::to_array<int64_t>(
    {1, 2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257});
constexpr int64_t small_batch = 9;
constexpr int64_t most_elements = 1 << 24;

// A vocabulary's rows all take the same kernel, and would take all the time.
Source trimmed(Fragment fragment) {
  constexpr int64_t longest = 4096;
  for (bool is_changed = true; std::exchange(is_changed, false);) {
    for (const Axis& axis : axes_of(fragment)) {
      if (axis.extent <= 2 * longest || axis.letter == 'k') continue;
      std::optional<Fragment> smaller = resized(fragment, axis, 0, longest + axis.extent % 256);
      if (!smaller) continue;
      fragment = std::move(*smaller);
      is_changed = true;
      break;
    }
  }
  return std::make_shared<const Fragment>(std::move(fragment));
}

class Planner {
 public:
  explicit Planner(uint32_t seed) : random_(seed) {}

  void add_op(const Source& source) {
    for (const Axis& axis : axes_of(*source)) add_lengths(source, axis);
    for (const Layout& layout : layouts_of(source->ops.front())) {
      early_.push_back({source, layout.description(), [=] { return std::optional(with_layout(*source, layout)); }});
    }
    for (const int threads : {1, 2, 3, 4, 7, 16}) {
      (threads <= 3 ? early_ : late_)
          .push_back({source, std::format("{} threads", threads), [=] { return std::optional(*source); }, threads});
    }
  }

  // The longest run of ops from each start that can change its number of tokens as one.
  void add_groups(const Fragment& stretch) {
    for (int begin = 0, covered = 0; begin < stretch.size(); ++begin) {
      add_reuses(stretch, begin);
      for (int end = std::min(begin + longest_group, stretch.size()); end > std::max(begin + 1, covered); --end) {
        if (add_group(stretch.slice(begin, end))) covered = end;
      }
    }
  }

  std::vector<SweepCase> finish() {
    std::ranges::shuffle(early_, random_);
    std::ranges::shuffle(late_, random_);
    early_.append_range(late_);
    return std::move(early_);
  }

 private:
  void add_reuses(const Fragment& stretch, int begin) {
    std::string key = pattern(stretch.ops[begin]);
    for (int end = begin + 2; end <= std::min(begin + longest_group, stretch.size()); ++end) {
      key += pattern(stretch.ops[end - 1]);
      if (!reuses_.insert(key).second) continue;
      for (const int input : {0, 1}) {
        std::optional<Fragment> reused = with_reused_input(stretch.slice(begin, end), input);
        if (!reused) continue;
        const Source source = std::make_shared<const Fragment>(std::move(*reused));
        (end - begin <= 3 ? early_ : late_).push_back({source, "the result in the memory of an input", [=] {
                                                         return std::optional(*source);
                                                       }});
      }
    }
  }

  bool add_group(Fragment group) {
    const std::vector<Axis> axes = axes_of(group);
    const auto axis = std::ranges::find_if(
        axes, [&](const Axis& a) { return a.is_batch() && a.extent > 1 && a.ops == group.size(); });
    if (axis == axes.end()) return false;
    std::string key;
    for (const Op& op : group.ops) key += pattern(op);
    if (groups_.insert(key).second) add_lengths(std::make_shared<const Fragment>(std::move(group)), *axis);
    return true;
  }

  void add_lengths(const Source& source, const Axis& axis) {
    for (const int64_t blocks : lengths) {
      const int64_t length = blocks * axis.granule;
      if (length == axis.extent || (axis.is_outer() && length > 3)) continue;
      if (length > axis.extent && axis.elements / axis.extent * length > most_elements) continue;
      const auto start = static_cast<int64_t>(random_() % (axis.extent / axis.granule)) * axis.granule;
      (axis.is_batch() && length <= small_batch ? early_ : late_)
          .push_back({source, std::format("{} {} in place of {}", length, axis.noun(), axis.extent),
                      [=] { return resized(*source, axis, start, length); }});
    }
  }

  std::mt19937 random_;
  std::vector<SweepCase> early_, late_;
  std::unordered_set<std::string> groups_, reuses_;
};

}  // namespace

std::vector<SweepCase> sweep_cases(std::span<const SampledOp> ops, std::span<const Fragment> stretches, uint32_t seed) {
  Planner planner(seed);
  for (const SampledOp& sampled : ops) planner.add_op(trimmed(sampled.fragment));
  for (const Fragment& stretch : stretches) planner.add_groups(stretch);
  return planner.finish();
}

}  // namespace opdiff
