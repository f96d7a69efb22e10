#include "engines/ggml/stray_watch.h"

#include <algorithm>
#include <cstring>

#include "base/parallel.h"
#include "engines/ggml/node.h"
#include "engines/ggml/small_graph.h"
#include "tensor/bytes.h"

namespace opdiff {
namespace {

using enum Stray::Place;

int64_t address_of(const ggml_tensor& tensor) { return reinterpret_cast<intptr_t>(tensor.data); }
int64_t span_of(const ggml_tensor& tensor) { return static_cast<int64_t>(ggml_nbytes(&tensor)); }

// A backend that attaches data to a tensor may keep it in a layout, or at a place, of its own.
bool has_plain_layout(const ggml_tensor& tensor) {
  // That field follows the name, whose length a program's build may choose.
  constexpr size_t object_header = 32;
  const size_t place = offsetof(ggml_tensor, extra) + ggml_tensor_overhead() - object_header - sizeof(ggml_tensor);
  const void* extra = nullptr;
  std::memcpy(static_cast<void*>(&extra), reinterpret_cast<const std::byte*>(&owner_of(tensor)) + place, sizeof extra);
  return extra == nullptr;
}

// A backend may pad a tensor, or keep scratch space behind it.
int64_t allotted_bytes(const ggml_tensor& tensor) {
  if (tensor.buffer == nullptr || tensor.view_src != nullptr) return span_of(tensor);
  return static_cast<int64_t>(ggml_backend_buffer_get_alloc_size(tensor.buffer, &tensor));
}

}  // namespace

StrayWatch::StrayWatch(const ggml_tensor& node, const std::byte* output_before)
    : node_(node),
      output_before_(output_before),
      type_{.block = ggml_blck_size(node.type), .block_bytes = static_cast<int64_t>(ggml_type_size(node.type))} {
  std::ranges::copy(node.ne, result_.shape.begin());
  std::ranges::copy(node.nb, result_.strides.begin());
  if (node.buffer == nullptr || !has_plain_layout(node)) return;
  const int64_t first = reinterpret_cast<intptr_t>(ggml_backend_buffer_get_base(node.buffer)) - address_of(node);
  const int64_t last = first + static_cast<int64_t>(ggml_backend_buffer_get_size(node.buffer));
  if (first > 0 || last < span_of(node)) return;  // Its address is a mere handle.
  const int64_t end = allotted_bytes(node);
  add_margin(before, std::max(first, -margin), 0);
  add_margin(after, end, std::min(last, end + margin));
}

void StrayWatch::add_margin(Stray::Place place, int64_t begin, int64_t end) {
  if (begin >= end) return;
  Zone& zone = zones_.emplace_back(Zone{place, 0, begin, end});
  std::vector<std::byte> buffer;
  const std::byte* bytes = read(zone, buffer);
  zone.copy.assign(bytes, bytes + (end - begin));
  zone.before = zone.copy.data();
}

void StrayWatch::add_input(int index, const std::byte* bytes) {
  const ggml_tensor& source = *node_.src[index];
  const bool is_result = source.buffer == node_.buffer && source.data == node_.data && result_.is_packed() &&
                         span_of(source) <= span_of(node_);
  if (is_result || source.buffer == nullptr || !has_plain_layout(source)) return;
  zones_.insert(zones_.begin(), Zone{input, index, 0, span_of(source), bytes});
}

const std::byte* StrayWatch::read(const Zone& zone, std::vector<std::byte>& buffer) const {
  const ggml_tensor* tensor = zone.place == input ? node_.src[zone.input] : &node_;
  std::byte* start = static_cast<std::byte*>(tensor->data) + zone.begin;
  if (ggml_backend_buffer_is_host(tensor->buffer)) return start;
  const int64_t size = zone.end - zone.begin;
  ggml_context_ptr context;
  if (zone.place != input) {
    context = small_context();
    ggml_tensor* window = ggml_new_tensor_4d(context.get(), GGML_TYPE_F32, divide_up(size, sizeof(float)), 1, 1, 1);
    window->buffer = node_.buffer;
    window->data = start;
    tensor = window;
  }
  buffer.resize(size);
  ggml_backend_tensor_get(tensor, buffer.data(), 0, size);
  return buffer.data();
}

// The result's own bytes may, and so may an input's padding, which some backends clear before they read it.
bool StrayWatch::may_change(const Zone& zone, int64_t offset) const {
  const ggml_tensor& base = zone.place == input ? *node_.src[zone.input] : node_;
  const int64_t address = address_of(base) + zone.begin + offset;
  const auto lies_in = [&](const ggml_tensor* tensor, int64_t from) {
    return tensor->buffer == base.buffer && address >= address_of(*tensor) + from &&
           address < address_of(*tensor) + allotted_bytes(*tensor);
  };
  return lies_in(&node_, 0) || std::ranges::any_of(node_.src, [&](const ggml_tensor* source) {
           return source != nullptr && lies_in(source, span_of(*source));
         });
}

std::optional<Stray> StrayWatch::find(const std::byte* output_after) const {
  std::vector<std::byte> buffer;
  for (const Zone& zone : zones_) {
    const int64_t size = zone.end - zone.begin;
    const std::byte* now = read(zone, buffer);
    if (std::memcmp(now, zone.before, size) == 0) continue;
    Stray stray{zone.place, zone.input};
    for (int64_t i = 0; i < size; ++i) {
      if (now[i] == zone.before[i] || may_change(zone, i)) continue;
      ++stray.bytes;
      if (zone.place != input) stray.distance = std::max(stray.distance, zone.place == after ? i + 1 : size - i);
    }
    if (stray.bytes > 0) return stray;
  }

  if (result_.is_packed()) return std::nullopt;
  std::vector<std::byte> gaps(output_after, output_after + result_.byte_span());
  for_each_run(result_,
               [&](int64_t offset, int64_t size) { std::memcpy(&gaps[offset], output_before_ + offset, size); });
  Stray stray{between};
  for (int64_t i = 0; i < std::ssize(gaps); ++i) stray.bytes += gaps[i] != output_before_[i];
  return stray.bytes > 0 ? std::optional(stray) : std::nullopt;
}

}  // namespace opdiff
