#include "engines/program/program_run.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <format>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "engines/channel.h"
#include "engines/child.h"
#include "engines/engine_stream.h"
#include "engines/program/dialect.h"
#include "engines/program/environment.h"
#include "engines/program/link.h"
#include "engines/program/process_tree.h"

namespace opdiff {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto poll_interval = 20ms;

SharedFiles make_shared_files() {
  Descriptor log_reader = memory_file("opdiff-log");
  const std::string path = "/proc/self/fd/" + std::to_string(log_reader.get());
  Descriptor log_writer(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (log_writer.get() < 0) throw system_error(path);
  return {memory_file("opdiff-tensors", shared_memory_bytes), std::move(log_writer), std::move(log_reader)};
}

// Joins the graphs of all the program's threads and processes into the records of one engine.
class WatchedProgram final : public RecordSource {
 public:
  explicit WatchedProgram(ProgramRequest request)
      : request_(std::move(request)),
        processes_(request_.command, watching_environment(listener_.name()), request_.keeps_standard_output) {}

  void send(const records::Record& record) override { graph_->send(record); }
  const Mapping& shared_memory() const override { return shared_memory_; }

  records::Record receive() override {
    for (;;) {
      if (!graph_ && !accept_graph()) {
        if (!std::exchange(has_loaded_, true)) return records::Loaded{.info = {joined(request_.command, " ")}};
        files_.copy_unread_log_to_standard_error();
        return Finished{shortfall()};
      }
      if (awaits_result_ && !graph_->wait(request_.timeout)) throw explain_hang();
      std::optional<records::Record> record = graph_->receive();
      if (!record && awaits_result_) throw explain_death();
      if (!record) {
        end_graph(std::format("the program left step {} unfinished, outside any op", steps_));
      } else if (take(*record)) {
        return std::move(*record);
      }
    }
  }

 private:
  // False once there will be no more. The program may be idle for as long as it likes.
  bool accept_graph() {
    for (auto program_last_ran = Clock::now(); !has_ended_;) {
      const bool have_all_ended = processes_.has_ended();
      if (listener_.has_caller(have_all_ended ? 0 : poll_interval.count())) {
        std::optional<Listener::Caller> caller = listener_.accept(files_);
        if (!caller) continue;
        process_ = caller->process;
        graph_.emplace(std::move(caller->socket));
        graph_->send(ProgramJob{steps_, request_.filter.takes_step(steps_), request_.known_ops});
        return true;
      }
      if (!processes_.has_program_ended()) program_last_ran = Clock::now();
      const bool left_daemon = !have_all_ended && Clock::now() - program_last_ran > request_.timeout;
      if (left_daemon) note("the program left a process running, which opdiff stopped");
      has_ended_ = have_all_ended || left_daemon;
    }
    return false;
  }

  // Returns whether the record is one to pass on.
  bool take(records::Record& record) {
    if (auto* loaded = std::get_if<records::Loaded>(&record)) {
      library_ = loaded->info.library;
      loaded->info.subject = joined(request_.command, " ");
      return !std::exchange(has_loaded_, true);
    }
    if (auto* begun = std::get_if<records::OpBegins>(&record)) {
      screen_dialect(*begun, library_, request_.known_ops);
      awaits_result_ = true;
    } else if (auto* ended = std::get_if<records::OpEnds>(&record)) {
      screen_dialect(ended->output);
      awaits_result_ = ended->cpu_result_follows;
    } else if (const auto* refusal = std::get_if<records::Refusal>(&record)) {
      const std::string message = request_.command.front() + ": " + refusal->message;
      if (!has_loaded_) throw Error(message);
      note(message);
      graph_.reset();
    } else if (const auto* end = std::get_if<Finished>(&record)) {
      end_graph(end->incomplete);
    } else if (std::holds_alternative<records::WindowFull>(record)) {
      send(records::Reply{});
      return false;
    }
    return graph_.has_value();
  }

  void end_graph(const std::string& incomplete) {
    note(incomplete);
    graph_.reset();
    ++steps_;
  }

  void note(const std::string& shortfall) {
    if (first_shortfall_.empty()) first_shortfall_ = shortfall;
  }

  std::string shortfall() const {
    const std::string& name = request_.command.front();
    const std::string failure = processes_.failure();
    if (!first_shortfall_.empty()) return first_shortfall_ + (failure.empty() ? "" : " (" + failure + ")");
    if (!failure.empty())
      return name +
             (steps_ > 0 ? " failed outside any op that opdiff watched: "
                         : " failed before it computed any ggml graph: ") +
             failure;
    if (steps_ > 0) return {};
    return name + " computed no ggml graph that opdiff could see; if it links ggml statically, it needs opdiff/hook.h";
  }

  Stopped explain_hang() {
    // A forked child can keep a dead process's socket open, and a crash handler can hang.
    if (cause_of_death(shared_memory_) != 0) return explain_death();
    Stopped hang = hang_after(request_.timeout);
    if (!listener_.has_caller(0)) return hang;
    // As with an RPC server under the same script.
    return {Stopped::Cause::killed,
            std::string("an op gave ") + hang.what() +
                ", but it may be waiting for another of the program's graphs, and opdiff runs one at a time"};
  }

  Stopped explain_death() {
    // A socket closes just before its process can be waited for.
    for (int tries = 0; tries < 10 && !processes_.has_ended() && !processes_.status_of(process_); ++tries)
      std::this_thread::sleep_for(poll_interval);
    const std::optional<int> status = processes_.status_of(process_);
    int cause = cause_of_death(shared_memory_);
    // No handler can run on a stack that has overflowed.
    if (cause == 0 && status && WIFSIGNALED(*status) && WTERMSIG(*status) == SIGSEGV) cause = SIGSEGV;

    const off_t last_words = lseek(files_.log_reader.get(), 0, SEEK_CUR);
    files_.copy_unread_log_to_standard_error();
    if (cause != 0)
      return crash_with_log(cause > 0 ? strsignal(cause) : "the op failed", files_.log_reader, last_words);
    return {Stopped::Cause::killed, "the program ended during an op, but not through it" +
                                        (status ? " (" + describe_wait_status(*status) + ")" : "")};
  }

  ProgramRequest request_;
  SharedFiles files_ = make_shared_files();
  Mapping shared_memory_ = Mapping::shared(files_.memory.get());
  Listener listener_;
  std::optional<Channel> graph_;  // The connection whose turn it is.
  ProcessTree processes_;         // These end first, so that none complains of a closed socket.
  pid_t process_ = 0;
  std::string library_;
  int steps_ = 0;
  bool awaits_result_ = false;
  bool has_loaded_ = false;
  bool has_ended_ = false;
  std::string first_shortfall_;
};

}  // namespace

std::unique_ptr<OpStream> run_program(const ProgramRequest& request) {
  return std::make_unique<EngineStream>(std::make_shared<WatchedProgram>(request));
}

}  // namespace opdiff
