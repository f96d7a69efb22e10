#pragma once

#include "diagnose/results.h"
#include "report/lines.h"

namespace opdiff {

void add_drift(Lines& out, const Drift& drift, bool every_tensor);

}  // namespace opdiff
