#include "engines/replay/device_memory.h"

#include <algorithm>
#include <format>

#include "base/error.h"
#include "engines/ggml/node.h"
#include "engines/ggml/stray_watch.h"
#include "engines/replay/built_graph.h"
#include "graph/fragment.h"

namespace opdiff {

ggml_tensor leaf_like(const Tensor& layout) {
  ggml_tensor leaf{.type = ggml_type_named(layout.type->name)};
  std::ranges::copy(layout.shape, leaf.ne);
  std::ranges::copy(layout.strides, leaf.nb);
  return leaf;
}

void DeviceMemory::plan(const Op& op) {
  const auto allotted = [&](const ggml_tensor& tensor) {
    return static_cast<int64_t>(
        ggml_backend_buft_get_alloc_size(ggml_backend_get_default_buffer_type(backend_), &tensor));
  };
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (op.inputs[i]) plan(op.inputs[i], op.input_homes[i], allotted(leaf_like(op.inputs[i])), false);
  }
  const BuiltGraph alone(slice(std::span(&op, 1), 0, 1));
  const bool can_run = alone.refusal(0, backend_).empty();
  const int64_t size = can_run ? allotted(alone.node(0)) : 0;
  const Home& home = op.output_home;
  if (size > op.output.byte_span() && !home.is_leaf && !storages_.contains(home.storage)) apart_.insert(home.storage);
  plan(op.output, home, size, true);
  ++planned_;
}

// Storages that move by the same amount keep their overlaps.
DeviceMemory::Place DeviceMemory::place_of(const Home& home) const {
  const int64_t shift = home.phase % static_cast<int64_t>(ggml_backend_get_alignment(backend_));
  const bool is_apart = apart_.contains(home.storage);
  return {{is_apart ? home.storage : home.buffer, is_apart ? -1 : shift}, home.address - shift};
}

void DeviceMemory::plan(const Tensor& tensor, const Home& home, int64_t allotted, bool is_written) {
  storages_.insert(home.storage);
  auto [space, begin] = place_of(home);
  Region merged{begin + std::max<int64_t>(tensor.byte_span(), 1), planned_,
                std::max<int64_t>(allotted - tensor.byte_span(), 0), is_written};
  for (auto after = regions_.lower_bound({space, merged.end}); after != regions_.begin();) {
    const auto met = std::prev(after);
    const auto& [key, region] = *met;
    if (key.first != space || region.end <= begin) break;
    begin = std::min(begin, key.second);
    merged.end = std::max(merged.end, region.end);
    merged.scratch = std::max(merged.scratch, region.scratch);
    merged.is_written |= region.is_written;
    regions_.erase(met);
  }
  regions_[{space, begin}] = std::move(merged);
}

void DeviceMemory::point(ggml_tensor& tensor, const Home& home) {
  const Place place = place_of(home);
  auto& [key, region] = *std::prev(regions_.upper_bound(place));
  const int64_t start = key.second / kept_alignment * kept_alignment - StrayWatch::margin;
  if (!region.buffer) {
    const int64_t size = region.end + region.scratch + StrayWatch::margin - start;
    region.buffer.reset(ggml_backend_alloc_buffer(backend_, (size / kept_alignment + 1) * kept_alignment));
    if (!region.buffer) throw Error(std::format("{} has no room for {} bytes", ggml_backend_name(backend_), size));
    ggml_backend_buffer_clear(region.buffer.get(), fill_);
    allocated_.push_back(key);
  }
  region.storages.insert(home.storage);
  tensor.buffer = region.buffer.get();
  tensor.data = static_cast<char*>(ggml_backend_buffer_get_base(tensor.buffer)) + (place.second - start);
}

void DeviceMemory::upload(const ggml_tensor& tensor, const Tensor& recorded, const Home& home) {
  if (recorded.data == nullptr) return;
  for (const auto& [begin, end] : missing(home.storage, home.address, home.address + recorded.byte_span())) {
    ggml_tensor target = tensor;
    ggml_backend_tensor_set(&target, recorded.data + (begin - home.address), begin - home.address, end - begin);
  }
  set_held(recorded, home, true);
}

void DeviceMemory::reset(uint8_t fill) {
  for (const Place& key : allocated_) {
    const Region& region = regions_.at(key);
    if (!region.is_written && fill == fill_) continue;
    ggml_backend_buffer_clear(region.buffer.get(), fill);
    for (const int64_t storage : region.storages) {
      held_.erase(held_.lower_bound({storage, 0}), held_.upper_bound({storage, INT64_MAX}));
    }
  }
  fill_ = fill;
}

std::vector<std::pair<int64_t, int64_t>> DeviceMemory::missing(int64_t storage, int64_t begin, int64_t end) const {
  std::vector<std::pair<int64_t, int64_t>> gaps;
  for (auto range = held_.lower_bound({storage, 0}); range != held_.end() && range->first < std::pair(storage, end);
       ++range) {
    if (range->first.second > begin) gaps.emplace_back(begin, range->first.second);
    begin = std::max(begin, range->second);
  }
  if (begin < end) gaps.emplace_back(begin, end);
  return gaps;
}

bool DeviceMemory::can_supply(const Tensor& tensor, const Home& home) const {
  return tensor.data != nullptr || missing(home.storage, home.address, home.address + tensor.byte_span()).empty();
}

void DeviceMemory::set_held(const Tensor& tensor, const Home& home, bool is_held) {
  const int64_t begin = home.address;
  const int64_t end = begin + tensor.byte_span();
  for (auto range = held_.lower_bound({home.storage, 0});
       range != held_.end() && range->first < std::pair(home.storage, end);) {
    const auto [place, range_end] = *range;
    if (range_end <= begin) {
      ++range;
      continue;
    }
    range = held_.erase(range);
    if (place.second < begin) held_[place] = begin;
    if (range_end > end) held_[{home.storage, end}] = range_end;
  }
  if (is_held && begin < end) held_[{home.storage, begin}] = end;
}

void DeviceMemory::release() {
  std::erase_if(allocated_,
                [&](const Place& key) { return regions_.at(key).last_op <= released_ && regions_.erase(key) > 0; });
  ++released_;
}

}  // namespace opdiff
