#pragma once

#include <memory>
#include <stdexcept>

#include "base/mapping.h"
#include "engines/channel.h"

namespace reproc {
class process;
}

namespace opdiff {

// The engine ended before its job did. The message says how, with its last words.
struct EngineStopped : std::runtime_error {
  enum class Cause { crash, hang, killed };

  EngineStopped(Cause why, const std::string& message) : std::runtime_error(message), cause(why) {}
  Cause cause;
};

// A running engine, which ends with this object. Its standard input is the socket, its standard output is the shared
// memory, and its standard error is kept for last words.
class EngineProcess {
 public:
  // `device` is the one that the engine should make visible, or empty for all.
  EngineProcess(const std::string& device, std::chrono::milliseconds timeout);
  ~EngineProcess();

  void send(const records::Record& record) { channel_.send(record); }
  // Throws EngineStopped, or Error for a refusal.
  records::Record receive();
  const Mapping& shared_memory() const { return shared_memory_; }

 private:
  EngineStopped explain_exit();

  std::chrono::milliseconds timeout_;
  Descriptor memory_file_;
  Descriptor log_;
  Mapping shared_memory_;
  Channel channel_{Descriptor()};
  std::unique_ptr<reproc::process> process_;
};

}  // namespace opdiff
