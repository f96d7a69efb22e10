#pragma once

#include <map>

#include "base/descriptor.h"
#include "base/mapping.h"
#include "formats/trace_layout.h"
#include "graph/op_stream.h"

namespace opdiff {

// Appends records to a trace as they come, so the file is a valid, incomplete trace at every moment.
// Every call throws Error if the file cannot be written.
class TraceWriter {
 public:
  // `file` is empty, and open for reading and writing. `name` is for messages.
  TraceWriter(Descriptor file, std::string name, const RunInfo& info);

  void begin_graph(int step);
  // A tensor with no data is stored as its shape alone.
  void write_op(const OpRan& ran);
  // Each of these ends the trace.
  void write_stop(const Stopped& stop, const std::optional<Op>& running);
  void finish(const std::string& incomplete = "");

  int64_t size() const { return size_; }

 private:
  struct Version {
    uint64_t offset = 0;
    int64_t patch_bytes = 0;  // Since the last whole copy.
  };
  struct Encoder;

  uint64_t append(trace::Kind kind, std::span<const std::byte> payload);
  uint64_t store(std::span<const std::byte> bytes, const Home& home);

  Descriptor file_;
  std::string name_;
  int64_t size_ = 0;
  std::map<trace::ContentHash, Version> stored_;
  std::map<std::array<int64_t, 3>, Version> last_at_;  // By buffer, address and size, for state such as a KV cache.
  std::vector<std::byte> scratch_;
};

// A whole trace of one graph, as bytes. With `stop`, the last op did not end.
std::string trace_of(std::span<const Op> ops, const RunInfo& info, const std::optional<Stopped>& stop = std::nullopt);

}  // namespace opdiff
