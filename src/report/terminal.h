#pragma once

#include <string>

#include "diagnose/results.h"

namespace opdiff {

// `verbose` lists the drift of every tensor instead of the largest rises.
std::string to_terminal_text(const Results& results, bool verbose);
std::string to_terminal_text(const Devices& devices);

}  // namespace opdiff
