#include "report/trace_listing.h"

#include <cmath>

#include "report/lines.h"

namespace opdiff {
namespace {

std::string statistics(const Tensor& tensor) {
  if (tensor.data == nullptr || !tensor.type->is_readable()) return "no values";
  double low = INFINITY;
  double high = -INFINITY;
  double sum = 0;
  double squares = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
  std::vector<double> values;
  for (int64_t first = 0; first < tensor.size(); first += std::ssize(values)) {
    values.resize(std::min<int64_t>(4096, tensor.size() - first));
    tensor.read_flat(first, values);
    for (const double value : values) {
      if (!std::isfinite(value)) {
        ++(std::isnan(value) ? nans : infinities);
        continue;
      }
      low = std::min(low, value);
      high = std::max(high, value);
      sum += value;
      squares += value * value;
    }
  }
  std::vector<std::string> parts;
  if (const auto count = static_cast<double>(tensor.size() - nans - infinities); count > 0) {
    parts.push_back(std::format("min {:.4g}, max {:.4g}, mean {:.4g}, rms {:.4g}", low, high, sum / count,
                                std::sqrt(squares / count)));
  }
  if (nans > 0) parts.push_back(std::format("{} NaN", nans));
  if (infinities > 0) parts.push_back(std::format("{} Inf", infinities));
  return joined(parts, ", ");
}

class Listing {
 public:
  void add_op(Lines& out, const Op& op) {
    if (graph_is_new_ || step_ != op.step) out.add("step {}", op.step);
    if (op.group != (graph_is_new_ ? "" : group_)) out.add("  group {}", op.group.empty() ? "(none)" : op.group);
    graph_is_new_ = false;
    step_ = op.step;
    group_ = op.group;
    ++ops;
    out.add("    {:<16} {:<24} {:<8} {}   {}   {}", full_op_name(op), op.name, op.backend, signature(op),
            statistics(op.output), op.source);
  }

  void begin_graph() { graph_is_new_ = true; }

  int64_t ops = 0;

 private:
  bool graph_is_new_ = true;
  int step_ = 0;
  std::string group_;
};

}  // namespace

bool show_trace(OpStream& recording, const std::function<void(const std::string&)>& print) {
  const RunInfo& info = recording.info();
  const Device& device = info.device;
  Lines head;
  for (const auto& [label, text] : {std::pair{"subject", info.subject},
                                    {"device", device.name + " " + device.description},
                                    {"driver", device.driver},
                                    {"library", info.library},
                                    {"only", info.filter}}) {
    if (text.find_first_not_of(' ') != std::string::npos) head.add("{:<8} {}", label, text);
  }
  print(head.text());

  for (Listing listing;;) {
    Lines out;
    std::optional<std::string> incomplete;
    try {
      const OpStream::Event event = recording.next();
      if (std::holds_alternative<GraphBegins>(event)) listing.begin_graph();
      if (const auto* ran = std::get_if<OpRan>(&event)) listing.add_op(out, ran->op);
      if (const auto* end = std::get_if<Finished>(&event)) incomplete = end->incomplete;
    } catch (const Stopped& stop) {
      if (recording.running()) listing.add_op(out, *recording.running());
      out.add("the backend stopped here: {}", stop.what());
      incomplete = "";
    }
    if (incomplete) out.add("{}{}{}", counted(listing.ops, "op"), incomplete->empty() ? "" : "; ", *incomplete);
    print(out.text());
    if (incomplete) return incomplete->empty();
  }
}

}  // namespace opdiff
