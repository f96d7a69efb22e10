#pragma once

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>

namespace opdiff {

// Bad usage or input. The message names the file and the cause, and the command ends with status 2.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// "SUBJECT: what errno says"
inline Error system_error(const std::string& subject) { return Error{subject + ": " + std::strerror(errno)}; }

}  // namespace opdiff
