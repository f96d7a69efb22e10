// The bytes of a trace file. docs/trace-format.md is the specification.
//
// Goals: a recording can end at any byte and keep every whole record; damage is told from truncation, and both from a
// backend's fault; neither writer nor reader holds more than one op in memory.
// Non-goals: compression, which would rule out reading by mapping, and random access, which would need an index that a
// killed recording lacks.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

namespace opdiff::trace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "OPDIFFTR";
constexpr uint64_t version = 1;
constexpr int64_t alignment = 32;

enum class Kind : uint64_t { start = 1, blob, patch, graph, op, stop, end, detail };

// Of a record's CBOR. The parser recurses, so this also bounds its depth.
constexpr uint64_t largest_fields = 16 << 10;

struct Header {
  Kind kind;
  uint64_t size;  // Of the payload, without its padding.
  uint64_t payload_sum;
  uint64_t header_sum;  // Of the fields above, seeded with the record's offset.
};
static_assert(sizeof(Header) == alignment);

struct FileHeader {
  std::array<char, 8> magic;
  uint64_t version;
  uint64_t reserved;
  uint64_t sum;  // Of the fields above.
};
static_assert(sizeof(FileHeader) == alignment);

// A patch's payload is the offset of its base, and then runs, each followed by its bytes.
struct Run {
  uint64_t offset;
  uint64_t size;
};

constexpr int64_t padded(int64_t size) { return (size + alignment - 1) / alignment * alignment; }

uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed = 0);

// Of a Header or FileHeader, without its last field.
template <typename Fields>
uint64_t header_checksum(const Fields& fields, uint64_t offset) {
  return checksum(std::as_bytes(std::span(&fields, 1)).first(sizeof fields - sizeof(uint64_t)), offset);
}

using ContentHash = std::array<uint64_t, 2>;
ContentHash content_hash(std::span<const std::byte> bytes);

}  // namespace opdiff::trace
