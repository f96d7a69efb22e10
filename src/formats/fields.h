// The CBOR fields of the structures that traces and engines share. Traces store them, so they can only gain fields.
#pragma once

#include <nlohmann/json.hpp>

#include "graph/op_stream.h"

namespace opdiff {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Device, name, kind, description, driver, setup)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RunInfo, subject, device, library, prompt_tokens, decode_steps, filter,
                                                threads, needs_replay)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Home, buffer, address, storage, is_leaf, is_unlinked, node, phase)
NLOHMANN_JSON_SERIALIZE_ENUM(Stray::Place, {{Stray::Place::input, "input"},
                                            {Stray::Place::before, "before"},
                                            {Stray::Place::after, "after"},
                                            {Stray::Place::between, "between"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Stray, place, input, bytes, distance)

}  // namespace opdiff
