#include "engines/engine_process.h"

#include <sys/socket.h>

#include <csignal>
#include <format>
#include <reproc++/reproc.hpp>

#include "base/error.h"
#include "base/output_file.h"
#include "engines/child.h"

namespace opdiff {

EngineProcess::EngineProcess(const std::string& program, const std::string& device, std::chrono::milliseconds timeout)
    : timeout_(timeout),
      memory_file_(memory_file("opdiff-tensors", shared_memory_bytes)),
      log_(memory_file("opdiff-log", 0)),
      shared_memory_(Mapping::shared(memory_file_.get())),
      process_(std::make_unique<reproc::process>()) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw system_error("socket pair");
  channel_ = Channel(Descriptor(ends[0]));
  const Descriptor engine_end(ends[1]);

  const std::map<std::string, std::string> environment = engine_environment();
  reproc::options options;
  options.env.extra = environment;
  options.redirect.in.handle = engine_end.get();
  options.redirect.out.handle = memory_file_.get();
  options.redirect.err.handle = log_.get();
  options.stop.first = {reproc::stop::kill, reproc::milliseconds(5000)};  // A wedged driver can outlast a kill.
  const std::string path = own_folder() / program;
  if (const std::error_code error = process_->start(std::array{path, device}, options)) {
    throw Error(path + ": " + error.message());
  }
}

EngineProcess::~EngineProcess() = default;

records::Record EngineProcess::receive() {
  is_idle_ = false;
  for (;;) {
    if (!channel_.wait(timeout_)) throw hang_after(timeout_);
    std::optional<records::Record> record = channel_.receive();
    if (!record) throw explain_exit();
    if (const auto* refusal = std::get_if<records::Refusal>(&*record)) throw Error(refusal->message);
    if (std::holds_alternative<records::WindowFull>(*record)) {
      send(records::Reply{});
    } else if (!std::holds_alternative<records::Alive>(*record)) {
      is_idle_ = records::ends_request(*record);
      return std::move(*record);
    }
  }
}

Stopped EngineProcess::explain_exit() {
  const int status = process_->wait(reproc::milliseconds(timeout_)).first;
  const int signal = status - 128;
  const std::string how = signal > 0 ? strsignal(signal) : std::format("exit status {}", status);
  // A user or the out-of-memory killer sends these. No backend does.
  if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT) {
    return {Stopped::Cause::killed, how + " from outside, perhaps for lack of memory"};
  }
  return crash_with_log(how, log_);
}

}  // namespace opdiff
