// How a capture's records refer to each other.
#pragma once

#include "formats/moshi/description.h"

namespace opdiff::moshi {

// The ids of all tensors, as ggml orders them: depth first from the roots, sources left to right.
// Throws Invalid for an unknown id, a cycle, or a tensor that no root needs.
std::vector<std::string> execution_order(const Description& description);

// Throws Invalid unless the groups form a forest whose members and children agree with them.
void check_groups(const Description& description);

// "decoder/layer 3". A very long path loses its outermost groups.
std::string group_path(const Description& description, const std::string& id);

}  // namespace opdiff::moshi
