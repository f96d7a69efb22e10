#pragma once

#include <string>

#include "diagnose/results.h"

namespace opdiff {

// docs/report.md describes the fields.
std::string to_json_text(const Results& results);
std::string to_json_text(const Devices& devices);

}  // namespace opdiff
