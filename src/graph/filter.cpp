#include "graph/filter.h"

#include <fnmatch.h>
#include <strings.h>

#include <algorithm>
#include <charconv>
#include <climits>

#include "base/error.h"
#include "base/text.h"

namespace opdiff {
namespace {

bool is_in_range(int step, std::string_view range) {
  const auto number = [&](std::string_view digits) {
    int value = -1;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (value < 0 || end != digits.data() + digits.size()) {
      throw Error("--steps: \"" + std::string(range) + "\" is not a step or a range such as 3, 0-2 or 5-");
    }
    return value;
  };
  const size_t dash = range.find('-');
  const int first = number(range.substr(0, dash));
  const int last = dash == std::string_view::npos ? first
                   : dash + 1 == range.size()     ? INT_MAX
                                                  : number(range.substr(dash + 1));
  return first <= step && step <= last;
}

// Counts, so that every entry is looked at and a malformed one is found at once.
template <typename Matches>
bool is_chosen(const std::vector<std::string>& entries, Matches matches) {
  return entries.empty() || std::ranges::count_if(entries, matches) > 0;
}

class FilteredStream final : public OpStream {
 public:
  FilteredStream(std::unique_ptr<OpStream> stream, Filter filter)
      : stream_(std::move(stream)), filter_(std::move(filter)), info_(stream_->info()) {
    info_.filter += (info_.filter.empty() ? "" : " ") + filter_.text();
  }

  const RunInfo& info() const override { return info_; }
  const std::optional<Op>& running() const override { return stream_->running(); }
  std::vector<Mapping> files() const override { return stream_->files(); }
  void choose_token(int32_t token) override { stream_->choose_token(token); }

  Event next() override {
    for (;;) {
      Event event = stream_->next();
      const auto* ran = std::get_if<OpRan>(&event);
      if (ran == nullptr || filter_.takes(ran->op)) return event;
    }
  }

 private:
  std::unique_ptr<OpStream> stream_;
  Filter filter_;
  RunInfo info_;
};

}  // namespace

bool Filter::takes_step(int step) const {
  return is_chosen(steps, [&](const std::string& range) { return is_in_range(step, range); });
}

bool Filter::takes(const Op& op) const {
  const auto names_op = [&](const std::string& entry) {
    return strcasecmp(entry.c_str(), op.op.c_str()) == 0 || strcasecmp(entry.c_str(), op.variant.c_str()) == 0;
  };
  const auto names_tensor = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), op.name.c_str(), 0) == 0;
  };
  return takes_step(op.step) && is_chosen(ops, names_op) && is_chosen(names, names_tensor);
}

std::string Filter::text() const {
  std::vector<std::string> options;
  for (const auto& [option, entries] : {std::pair{"--steps ", &steps}, {"--ops ", &ops}, {"--names ", &names}}) {
    if (!entries->empty()) options.push_back(option + joined(*entries, ","));
  }
  return joined(options, " ");
}

std::unique_ptr<OpStream> filtered(std::unique_ptr<OpStream> stream, Filter filter) {
  if (filter.text().empty()) return stream;
  return std::make_unique<FilteredStream>(std::move(stream), std::move(filter));
}

}  // namespace opdiff
