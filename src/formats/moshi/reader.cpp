#include "formats/moshi/reader.h"

#include <utility>

#include "base/error.h"
#include "base/mapping.h"
#include "base/text.h"
#include "formats/moshi/graph.h"
#include "formats/moshi/rounding.h"

namespace opdiff::moshi {
namespace {

class CaptureReader final : public OpStream {
 public:
  CaptureReader(const std::string& path, Description description, Mapping payloads)
      : payloads_(std::move(payloads)),
        graph_(std::move(description), payloads_.bytes()),
        info_{.subject = path, .device = {.name = "unknown backend"}, .library = "moshi.cpp"} {}

  const RunInfo& info() const override { return info_; }
  const std::optional<Op>& running() const override { return running_; }

  Event next() override {
    if (!std::exchange(has_begun_, true)) return GraphBegins{};
    if (next_ == graph_.size()) return Finished{};
    OpRan ran = graph_.op(next_++);
    if (ran.unreadable.empty() && !recover_parameters(ran.op)) {
      ran.unreadable = "the capture rounds its parameters to 6 digits, and the rest matter";
    }
    return ran;
  }

 private:
  Mapping payloads_;
  Graph graph_;
  RunInfo info_;
  std::optional<Op> running_;
  bool has_begun_ = false;
  size_t next_ = 0;
};

}  // namespace

bool names_capture(const std::string& path) { return path.ends_with(".json") || path.ends_with(".tensors"); }

std::vector<std::string> capture_files(const std::string& path) {
  const std::string stem = path.substr(0, path.rfind('.'));
  return {stem + ".json", stem + ".tensors"};
}

std::unique_ptr<OpStream> read_capture(const std::string& path) {
  const std::vector<std::string> files = capture_files(path);
  const Mapping text = Mapping::of_file(files[0]);
  try {
    Description description =
        parse_description({reinterpret_cast<const char*>(text.bytes().data()), text.bytes().size()});
    return std::make_unique<CaptureReader>(path, std::move(description), Mapping::of_file(files[1]));
  } catch (const Invalid& invalid) {
    throw Error(files[0] + ": is not a valid moshi.cpp capture: " + printable(invalid.what()));
  }
}

}  // namespace opdiff::moshi
