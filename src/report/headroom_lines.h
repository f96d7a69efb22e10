#pragma once

#include "judge/headroom.h"
#include "report/lines.h"

namespace opdiff {

// Adds nothing if there is no hazard.
void add_headroom(Lines& out, const Headroom& headroom);

}  // namespace opdiff
