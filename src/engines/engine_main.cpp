#include "engines/engine_main.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"

namespace opdiff {

int engine_main(int argument_count, const std::function<void()>& prepare, const RequestHandler& handle) try {
  struct stat input{};
  if (argument_count != 2 || fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
    throw Error("this program is started by opdiff; run opdiff instead");
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // A hung backend must not outlive opdiff.
  const rlimit no_core_file{0, 0};   // A dump would walk all of the sparse shared memory.
  setrlimit(RLIMIT_CORE, &no_core_file);
  prepare();

  const Mapping shared_memory = Mapping::shared(STDOUT_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  Channel channel{Descriptor(STDIN_FILENO)};
  while (const std::optional<records::Record> request = channel.receive()) {
    try {
      handle(*request, channel, shared_memory);
    } catch (const Error& error) {
      channel.send(records::Refusal{error.what()});
    }
  }
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  std::_Exit(EXIT_FAILURE);  // A backend that has thrown may not survive its own destructors.
}

}  // namespace opdiff
