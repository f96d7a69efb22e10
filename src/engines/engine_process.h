#pragma once

#include <memory>

#include "engines/channel.h"
#include "engines/record_source.h"

namespace reproc {
class process;
}

namespace opdiff {

// A running engine, which ends with this object. Its standard input is the socket, its standard output is the shared
// memory, and its standard error is kept for last words.
class EngineProcess final : public RecordSource {
 public:
  // `program` lies beside opdiff. `device` is the one that the engine should make visible, or empty for all.
  EngineProcess(const std::string& program, const std::string& device, std::chrono::milliseconds timeout);
  ~EngineProcess() override;

  void send(const records::Record& record) override { channel_.send(record); }
  records::Record receive() override;
  const Mapping& shared_memory() const override { return shared_memory_; }

  void set_timeout(std::chrono::milliseconds timeout) { timeout_ = timeout; }
  // Whether it has finished its last job, and so can take another.
  bool is_idle() const { return is_idle_; }

 private:
  Stopped explain_exit();

  std::chrono::milliseconds timeout_;
  Descriptor memory_file_;
  Descriptor log_;
  Mapping shared_memory_;
  Channel channel_{Descriptor()};
  std::unique_ptr<reproc::process> process_;
  bool is_idle_ = false;
};

}  // namespace opdiff
