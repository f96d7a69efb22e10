#pragma once

#include "judge/headroom.h"

namespace opdiff {

// For FLASH_ATTN_EXT.
RangeUse range_of_attention(const Op& op);

}  // namespace opdiff
