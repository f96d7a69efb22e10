// The CBOR fields of the structures that traces and engines share. Traces store them, so they can only gain fields.
#pragma once

#include <nlohmann/json.hpp>

#include "graph/op_stream.h"

namespace opdiff {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Device, name, kind, description, driver)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RunInfo, subject, device, library, prompt_tokens, decode_steps, filter)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Home, buffer, address, storage, is_leaf)

}  // namespace opdiff
