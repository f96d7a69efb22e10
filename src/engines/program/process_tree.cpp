#include "engines/program/process_tree.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "base/descriptor.h"
#include "base/error.h"

namespace opdiff {
namespace {

std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!variables.contains(std::string(*entry, std::strcspn(*entry, "=")))) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) entries.emplace_back(name).append("=").append(value);
  return entries;
}

std::vector<char*> null_terminated(const std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (size_t i = 0; i < texts.size(); ++i) pointers[i] = const_cast<char*>(texts[i].c_str());
  return pointers;
}

void kill_children() {
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", unreadable)) {
    std::string line;  // "PID (NAME) STATE PARENT ...", where the name may hold anything.
    if (!std::getline(std::ifstream(entry.path() / "stat"), line)) continue;
    pid_t process = 0;
    pid_t parent = 0;
    char state = 0;
    std::istringstream(line) >> process;
    std::istringstream(line.substr(line.rfind(')') + 1)) >> state >> parent;
    if (process > 0 && parent == getpid()) kill(process, SIGKILL);
  }
}

std::atomic<pid_t> interruptible_program;

// Ctrl-C is how a server ends, and its ops still deserve a report. So the first one is the program's alone.
void leave_first_interrupt_to(pid_t program, struct sigaction& previous) {
  interruptible_program = program;
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_RESETHAND;
  action.sa_sigaction = [](int, siginfo_t* details, void*) {
    // A terminal has signalled the program itself.
    const pid_t running = interruptible_program;
    if (details->si_code != SI_KERNEL && running > 0) kill(running, SIGINT);
  };
  sigaction(SIGINT, nullptr, &previous);
  if (previous.sa_handler != SIG_IGN) sigaction(SIGINT, &action, nullptr);
}

}  // namespace

// reproc is not used, since it closes the descriptors that a program may have been given, and cannot tie the
// program's life to opdiff's.
ProcessTree::ProcessTree(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables,
                         bool keeps_standard_output) {
  const std::vector<std::string> entries = environment_with(variables);
  const std::vector<char*> environment = null_terminated(entries);
  const std::vector<char*> arguments = null_terminated(command);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw system_error(command.front());
  const Descriptor failure(ends[0]);

  std::signal(SIGCHLD, SIG_DFL);  // If opdiff's parent left it ignored, exit statuses would be lost.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  program_ = fork();
  if (program_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!keeps_standard_output) dup2(STDERR_FILENO, STDOUT_FILENO);
    execvpe(arguments[0], arguments.data(), environment.data());
    const int cause = errno;
    _exit(write(ends[1], &cause, sizeof cause) > 0 ? 127 : 126);
  }
  int cause = errno;
  close(ends[1]);
  if (program_ < 0 || read(failure.get(), &cause, sizeof cause) > 0) {
    if (program_ > 0) waitpid(program_, nullptr, 0);
    throw Error(command.front() + ": cannot be started: " + std::strerror(cause));
  }
  leave_first_interrupt_to(program_, own_interrupt_action_);
}

ProcessTree::~ProcessTree() {
  using namespace std::chrono_literals;
  sigaction(SIGINT, &own_interrupt_action_, nullptr);
  // Each killed process leaves its children to opdiff. A wedged driver can outlast a kill.
  const auto deadline = std::chrono::steady_clock::now() + 5s;
  while (!has_ended() && std::chrono::steady_clock::now() < deadline) {
    kill_children();
    std::this_thread::sleep_for(10ms);
  }
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

bool ProcessTree::has_ended() {
  for (;;) {
    int status = 0;
    const pid_t ended = waitpid(-1, &status, WNOHANG);
    if (ended <= 0) return ended < 0;
    if (ended == program_) interruptible_program = 0;
    statuses_.emplace(ended, status);
  }
}

std::optional<int> ProcessTree::status_of(pid_t process) const {
  const auto found = statuses_.find(process);
  return found != statuses_.end() ? std::optional(found->second) : std::nullopt;
}

std::string ProcessTree::failure() const {
  if (const int status = status_of(program_).value_or(0); status != 0) return describe_wait_status(status);
  for (const auto& [process, status] : statuses_) {
    // Scripts stop their helpers with these.
    const bool was_stopped = WIFSIGNALED(status) && (WTERMSIG(status) == SIGTERM || WTERMSIG(status) == SIGPIPE);
    if (status != 0 && !was_stopped) return describe_wait_status(status) + " in a process that it left behind";
  }
  return {};
}

std::string describe_wait_status(int status) {
  return WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "exit status " + std::to_string(WEXITSTATUS(status));
}

}  // namespace opdiff
