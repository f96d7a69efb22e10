#include "engines/engine_process.h"

#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <format>
#include <map>
#include <reproc++/reproc.hpp>

#include "base/error.h"
#include "base/output_file.h"

namespace opdiff {
namespace {

// The limit on one op's tensors. Only the pages that are used take memory.
constexpr int64_t shared_memory_bytes = int64_t{64} << 30;

std::map<std::string, std::string> engine_environment() {
  // The engine and the judge take turns, so the engine's idle threads must sleep instead of spinning.
  std::map<std::string, std::string> settings{
      {"OMP_WAIT_POLICY", "passive"}, {"KMP_BLOCKTIME", "0"}, {"GGML_NO_BACKTRACE", "1"}};
  std::erase_if(settings, [](const auto& setting) { return std::getenv(setting.first.c_str()) != nullptr; });
  return settings;
}

// An abort says little itself, and the lines before it give the reason.
std::string last_lines(const Descriptor& log) {
  std::string tail(600, '\0');
  const off_t start = std::max<off_t>(lseek(log.get(), 0, SEEK_END) - std::ssize(tail), 0);
  tail.resize(std::max<ssize_t>(pread(log.get(), tail.data(), tail.size(), start), 0));
  tail.erase(tail.find_last_not_of("\n ") + 1);
  if (start > 0) tail.erase(0, tail.find('\n') + 1);
  std::ranges::replace(tail, '\n', ' ');
  return tail;
}

}  // namespace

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
  const std::string path = std::filesystem::read_symlink("/proc/self/exe").replace_filename(program);
  if (const std::error_code error = process_->start(std::array{path, device}, options)) {
    throw Error(path + ": " + error.message());
  }
}

EngineProcess::~EngineProcess() = default;

records::Record EngineProcess::receive() {
  is_idle_ = false;
  for (;;) {
    if (!channel_.wait(timeout_)) {
      throw Stopped(Stopped::Cause::hang,
                    std::format("no answer in {:g} s", std::chrono::duration<double>(timeout_).count()));
    }
    std::optional<records::Record> record = channel_.receive();
    if (!record) throw explain_exit();
    if (const auto* refusal = std::get_if<records::Refusal>(&*record)) throw Error(refusal->message);
    if (std::holds_alternative<records::WindowFull>(*record)) {
      send(records::Reply{});
    } else if (!std::holds_alternative<records::Alive>(*record)) {
      is_idle_ = std::holds_alternative<Finished>(*record);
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
  const std::string last_words = last_lines(log_);
  const auto says = [&](const char* words) { return strcasestr(last_words.c_str(), words) != nullptr; };
  if (std::ranges::any_of(std::array{"out of memory", "OutOfDeviceMemory", "OutOfHostMemory", "bad_alloc"}, says)) {
    return {Stopped::Cause::killed, "it ran out of memory: " + last_words};
  }
  return {Stopped::Cause::crash, last_words.empty() ? how : how + ": " + last_words};
}

}  // namespace opdiff
