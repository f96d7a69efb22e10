#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace opdiff {

// A program and every process that it starts, which all end with this object. opdiff adopts their orphans and reaps
// any child, so it must start no other process meanwhile.
class ProcessTree {
 public:
  // Throws Error if the program cannot be started.
  ProcessTree(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables,
              bool keeps_standard_output);
  ProcessTree(const ProcessTree&) = delete;
  ~ProcessTree();

  // Collects the processes that have ended, and returns whether all have.
  bool has_ended();
  bool has_program_ended() const { return statuses_.contains(program_); }
  // The wait status of a collected process. There is none for one whose own parent waited for it.
  std::optional<int> status_of(pid_t process) const;
  // How the program failed, or else one of its orphans: "exit status 1", "Segmentation fault". Empty if none did.
  std::string failure() const;

 private:
  pid_t program_ = 0;
  std::map<pid_t, int> statuses_;
  struct sigaction own_interrupt_action_{};
};

std::string describe_wait_status(int status);

}  // namespace opdiff
