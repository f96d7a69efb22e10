#pragma once

#include <memory>

#include "base/mapping.h"
#include "graph/op_stream.h"

namespace opdiff {

// Whether these bytes are a trace, or what is left of one that was cut short or damaged at its very start.
bool looks_like_trace(std::span<const std::byte> bytes);

// Reads a trace from its start, checking each record before it is used. Damage throws Error, and a trace that is cut
// short ends with a Finished that says so. `name` is for messages.
std::unique_ptr<OpStream> read_trace(Mapping file, std::string name);

}  // namespace opdiff
