// ONNX nodes in a trace. A node may have any number of inputs and attributes, and a record has a limit, so each of
// them is a detail record of its own, before the op's.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>

#include "graph/onnx/call.h"

namespace opdiff::trace {

// Gives the offset of a blob with these bytes.
using StoreBytes = std::function<uint64_t(std::span<const std::byte>)>;
// Points a value at the blob at an offset.
using LoadBytes = std::function<void(Value& value, uint64_t offset)>;

// The op record's fields, which `details` must precede.
nlohmann::json encode_call(const onnx::Call& call, const StoreBytes& store, std::vector<nlohmann::json>& details);

// Throws a std::logic_error or a JSON exception if they do not hold together.
onnx::Call decode_call(const nlohmann::json& fields, const std::vector<nlohmann::json>& details, const LoadBytes& load);

// Whether some tensor of the call has only its shape.
bool lacks_values(const onnx::Call& call);

}  // namespace opdiff::trace
