#pragma once

#include "diagnose/results.h"
#include "report/lines.h"

namespace opdiff {

void add_finding(Lines& out, const Finding& finding);

}  // namespace opdiff
