#pragma once

#include <map>
#include <string>

namespace opdiff {

// The variables that put opdiff's libraries into a program and lead them to its socket. Throws Error if the libraries
// are missing.
std::map<std::string, std::string> watching_environment(const std::string& socket_name);

}  // namespace opdiff
