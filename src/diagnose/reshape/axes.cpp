#include "diagnose/reshape/axes.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "diagnose/reshape/forms.h"

namespace opdiff {
namespace {

// Joins the dimensions of a fragment's distinct tensors into sets. A slot is four times a tensor's place, plus the
// dimension.
class Slots {
 public:
  explicit Slots(const Fragment& fragment) {
    for (const Op& op : fragment.ops)
      for_each_tensor(op, [&](const Tensor& t, const Home& home) { place(part_of(t, home)); });
    parents_.resize(4 * parts_.size());
    std::ranges::iota(parents_, 0);
    for (int i = 0; i < fragment.size(); ++i) join_within(fragment, i);
    for (const Op& op : fragment.ops) join_views(result_of(op));
  }

  std::vector<Axis> axes() {
    std::set<int> blocked;
    for (const int slot : fixed_) blocked.insert(root(slot));
    std::map<int, Axis> found;
    std::map<int, std::set<int>> ops;
    for (const auto& [slot, op, letter] : uses_) {
      if (blocked.contains(root(slot))) continue;
      found.try_emplace(root(slot), Axis{.extent = INT64_MAX, .letter = letter});
      ops[root(slot)].insert(op);
    }
    for (int slot = 0; slot < std::ssize(parents_); ++slot) {
      const auto known = found.find(root(slot));
      if (known == found.end()) continue;
      Axis& axis = known->second;
      const Tensor& layout = parts_[slot / 4].layout;
      axis.slots.push_back({parts_[slot / 4], slot % 4});
      axis.extent = std::min(axis.extent, layout.shape[slot % 4]);
      axis.elements = std::max(axis.elements, layout.size());
      axis.ops = static_cast<int>(ops[known->first].size());
      if (slot % 4 == 0) axis.granule = std::lcm(axis.granule, layout.type->block);
    }
    std::vector<Axis> list;
    for (auto& [key, axis] : found) {
      if (axis.extent >= axis.granule) list.push_back(std::move(axis));
    }
    std::ranges::stable_sort(list, std::greater(), &Axis::extent);
    return list;
  }

 private:
  struct Use {
    int slot, op;
    char letter;
  };

  int place(const Part& part) {
    const auto known = std::ranges::find_if(parts_, [&](const Part& other) { return is_same(part, other); });
    if (known != parts_.end()) return static_cast<int>(known - parts_.begin());
    parts_.push_back(part);
    return static_cast<int>(parts_.size()) - 1;
  }

  int root(int slot) { return parents_[slot] == slot ? slot : parents_[slot] = root(parents_[slot]); }
  void join(int a, int b) { parents_[root(a)] = root(b); }
  int64_t extent(int slot) const { return parts_[slot / 4].layout.shape[slot % 4]; }

  void join_within(const Fragment& fragment, int index) {
    const Op& op = fragment.ops[index];
    const std::optional<Form> form = form_of(op);
    std::map<char, std::vector<int>> lettered;
    const auto add = [&](const Part& part, std::string_view letters) {
      for (int d = 0; d < 4; ++d) (letters[d] == '.' ? fixed_ : lettered[letters[d]]).push_back(4 * place(part) + d);
    };
    const auto input = [&](int i) { return part_of(op.inputs[i], op.input_homes[i]); };
    add(result_of(op), form ? form->output : "....");
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      if (op.inputs[i]) add(input(i), form ? form->inputs[i] : "....");
    }
    for (const auto& [letter, slots] : lettered) {
      for (const int slot : slots) {
        const bool is_broadcast = extent(slot) == 1 && extent(slots.front()) > 1;
        if (is_broadcast) continue;
        join(slot, slots.front());
        uses_.push_back({slot, index, letter});
      }
    }
    // Indices that an op computes cannot be mended to fit a shorter table.
    const auto makes_indices = [&](const Op& other) {
      return share_values(result_of(other), input(form->choice->indices));
    };
    if (form && form->choice && std::ranges::any_of(fragment.ops, makes_indices)) {
      fixed_.push_back(4 * place(input(form->choice->table)) + form->choice->dimension);
    }
  }

  // A dimension of a result can change only if every view of it has that dimension whole, and the other way round.
  void join_views(const Part& result) {
    const int whole = place(result);
    for (int view = 0; view < std::ssize(parts_); ++view) {
      if (view == whole || parts_[view].home.storage != result.home.storage) continue;
      const Tensor& seen = parts_[view].layout;
      std::set<int> matched;
      for (int pair = 0; pair < 16; ++pair) {
        const int a = pair / 4;
        const int b = pair % 4;
        if (seen.shape[b] == 1 || result.layout.shape[a] != seen.shape[b] ||
            result.layout.strides[a] != seen.strides[b])
          continue;
        join(4 * whole + a, 4 * view + b);
        matched.insert({4 * whole + a, 4 * view + b});
      }
      for (int d = 0; d < 4; ++d) {
        for (const int slot : {4 * whole + d, 4 * view + d}) {
          if (!matched.contains(slot)) fixed_.push_back(slot);
        }
      }
    }
  }

  std::vector<Part> parts_;
  std::vector<int> parents_;
  std::vector<int> fixed_;
  std::vector<Use> uses_;
};

}  // namespace

std::string_view Axis::noun() const {
  static const std::map<char, std::string_view> nouns{
      {'k', "terms"},          {'m', "columns"},           {'n', "rows"},   {'h', "heads"},  {'e', "experts"},
      {'u', "experts in use"}, {'r', "rows of the table"}, {'b', "planes"}, {'c', "batches"}};
  return nouns.at(letter);
}

std::vector<Axis> axes_of(const Fragment& fragment) { return Slots(fragment).axes(); }

}  // namespace opdiff
