#pragma once

#include <stdexcept>

namespace opdiff {

// Bad usage or input. The message names the file and the cause, and the command ends with status 2.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace opdiff
