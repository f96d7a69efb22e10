// Tensor bytes in a trace: whole blobs, and patches that change a few bytes of an earlier one.
#pragma once

#include <optional>
#include <vector>

#include "formats/trace_layout.h"

namespace opdiff::trace {

// The payload of a patch that turns `base`, stored at `base_offset`, into `bytes`. Empty if it would pass `limit`.
std::optional<std::vector<std::byte>> make_patch(uint64_t base_offset, std::span<const std::byte> base,
                                                 std::span<const std::byte> bytes, int64_t limit);

// The bytes of the blob or patch at `offset` of `file`. A patched result lies in `buffer`.
// Throws std::out_of_range if the records do not hold together.
std::span<const std::byte> read_blob(std::span<const std::byte> file, uint64_t offset, std::vector<std::byte>& buffer);

}  // namespace opdiff::trace
