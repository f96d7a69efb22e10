#include "formats/trace_blobs.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <stdexcept>
#include <utility>

namespace opdiff::trace {
namespace {

using Bytes = std::span<const std::byte>;

template <typename Byte>
std::span<Byte> within(std::span<Byte> bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) throw std::out_of_range("tensor bytes lie out of range");
  return bytes.subspan(offset, size);
}

// Reads a value from the front of `bytes`, and moves past it.
template <typename Value>
Value take(Bytes& bytes) {
  Value value;
  std::memcpy(&value, within(bytes, 0, sizeof value).data(), sizeof value);
  bytes = bytes.subspan(sizeof value);
  return value;
}

template <typename Value>
void put(std::vector<std::byte>& bytes, const Value& value) {
  bytes.append_range(std::as_bytes(std::span(&value, 1)));
}

}  // namespace

std::optional<std::vector<std::byte>> make_patch(uint64_t base_offset, Bytes base, Bytes bytes, int64_t limit) {
  constexpr size_t stretch = 512;  // Skipped at once while nothing differs.
  std::vector<std::byte> patch;
  put(patch, base_offset);
  for (size_t at = 0; at < bytes.size();) {
    if (const size_t size = std::min(stretch, bytes.size() - at); std::memcmp(&base[at], &bytes[at], size) == 0) {
      at += size;
      continue;
    }
    while (base[at] == bytes[at]) ++at;
    size_t end = at + 1;  // A run ends at a gap that is longer than the start of another run.
    for (size_t i = end; i < bytes.size() && i < end + sizeof(Run); ++i) end = base[i] != bytes[i] ? i + 1 : end;
    if (std::cmp_greater(patch.size() + sizeof(Run) + end - at, limit)) return std::nullopt;
    put(patch, Run{at, end - at});
    patch.append_range(bytes.subspan(at, end - at));
    at = end;
  }
  return patch;
}

Bytes read_blob(Bytes file, uint64_t offset, std::vector<std::byte>& buffer) {
  std::vector<Bytes> patches;
  Bytes payload;
  for (;;) {
    Bytes start = within(file, offset, sizeof(Header));
    const auto header = take<Header>(start);
    if (header.header_sum != header_checksum(header, offset)) throw std::out_of_range("a tensor's bytes are missing");
    payload = within(file, offset + sizeof header, header.size);
    if (header.kind == Kind::blob) break;
    const auto base = take<uint64_t>(payload);
    if (header.kind != Kind::patch || base >= offset) throw std::out_of_range("a tensor's bytes are missing");
    patches.push_back(payload);
    offset = base;
  }
  if (patches.empty()) return payload;
  buffer.assign_range(payload);
  for (Bytes patch : patches | std::views::reverse) {
    while (!patch.empty()) {
      const auto run = take<Run>(patch);
      std::ranges::copy(within(patch, 0, run.size), within(std::span(buffer), run.offset, run.size).begin());
      patch = patch.subspan(run.size);
    }
  }
  return buffer;
}

}  // namespace opdiff::trace
