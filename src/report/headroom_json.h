#pragma once

#include <nlohmann/json_fwd.hpp>

#include "judge/headroom.h"

namespace opdiff {

nlohmann::ordered_json headroom_json(const Headroom& headroom);

}  // namespace opdiff
