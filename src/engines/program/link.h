// How a program's processes reach opdiff.
//
// They find a listening socket by a name in their environment, which survives scripts that close descriptors. Each
// graph is one connection, and opdiff takes one at a time. That is all the locking between threads and processes, and
// it leaves no state for a fork to copy. On a connection, opdiff sends the shared files and a ProgramJob. The program
// answers with a Refusal, or with Loaded, the graph's records and Finished.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/descriptor.h"
#include "base/mapping.h"

namespace opdiff {

constexpr const char* socket_variable = "OPDIFF_SOCKET";
constexpr const char* preload_library = "libopdiff-preload.so";

struct SharedFiles {
  Descriptor memory;
  // The program's standard error while an op runs. The readers share one position, so what is still unread after a
  // crash is the op's last words.
  Descriptor log_writer;
  Descriptor log_reader;

  void copy_unread_log_to_standard_error() const;
};

// Where a process that dies inside an op leaves the signal's number, or `op_gave_up`. Its parent may be a script, so
// opdiff does not always learn that from an exit status.
int& cause_of_death(const Mapping& shared_memory);
constexpr int op_gave_up = -1;

class Listener {
 public:
  struct Caller {
    Descriptor socket;
    pid_t process = 0;
  };

  Listener();
  const std::string& name() const { return name_; }
  bool has_caller(int wait_milliseconds) const;
  // Sends the files. Empty if the caller has gone, or belongs to another user.
  std::optional<Caller> accept(const SharedFiles& files) const;

 private:
  Descriptor socket_;
  std::string name_;
};

// Waits until opdiff accepts, and fills in the files. Throws Error.
Descriptor call_opdiff(SharedFiles& files);

}  // namespace opdiff
