#include "engines/program/guest/witness.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace opdiff {
namespace {

// Those that code brings on itself. A signal from outside is no fault of an op.
constexpr std::array fault_signals{SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP};

std::array<struct sigaction, NSIG> programs_actions;
std::atomic<int*> running_ops_cause;
std::atomic<pid_t> running_ops_process;  // A child that is forked during an op inherits the rest.
thread_local bool is_running_op = false;

void note_death(int cause) {
  int* place = running_ops_cause;
  if (place != nullptr && running_ops_process == getpid()) *place = cause;
}

void on_fault(int signal, siginfo_t* details, void* context) {
  if (details->si_code > 0 || details->si_pid == getpid()) note_death(signal);
  const struct sigaction& action = programs_actions[signal];
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || (action.sa_flags & SA_RESETHAND) != 0) {
    sigaction(signal, &action, nullptr);
    raise(signal);
  } else if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(signal, details, context);
  } else {
    action.sa_handler(signal);
  }
}

// Some backends call exit when a driver fails. Another thread that calls it is just ending the program.
void on_exit_call() {
  if (is_running_op) note_death(op_gave_up);
}

}  // namespace

Witness::Witness(const SharedFiles& files, const Mapping& shared_memory)
    : files_(files), cause_(cause_of_death(shared_memory)) {
  [[maybe_unused]] static const int once = std::atexit(on_exit_call);
  running_ops_process = getpid();
  struct sigaction action{};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : fault_signals) sigaction(signal, &action, &programs_actions[signal]);
}

Witness::~Witness() {
  for (const int signal : fault_signals) {
    struct sigaction current{};
    sigaction(signal, &programs_actions[signal], &current);
    if (current.sa_sigaction != on_fault) sigaction(signal, &current, nullptr);  // Something has set its own since.
  }
}

void Witness::set_inside_op(bool is_inside) {
  is_running_op = is_inside;
  running_ops_cause = is_inside ? &cause_ : nullptr;
  cause_ = 0;
  if (is_inside) {
    standard_error_ = Descriptor(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (standard_error_.get() >= 0) dup2(files_.log_writer.get(), STDERR_FILENO);
  } else if (standard_error_.get() >= 0) {
    dup2(standard_error_.get(), STDERR_FILENO);
    files_.copy_unread_log_to_standard_error();
  }
}

void Witness::give_up(const char* reason) {
  dprintf(files_.log_writer.get(), "%s\n", reason);
  cause_ = op_gave_up;
  std::_Exit(EXIT_FAILURE);
}

}  // namespace opdiff
