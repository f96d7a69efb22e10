#include "engines/replay/device_memory.h"

#include <algorithm>
#include <format>

#include "base/error.h"

namespace opdiff {
namespace {

// No backend's choice of kernel looks at more of an address than this.
constexpr int64_t kept_alignment = 256;
// Backends pad quantised rows, and may read that far.
constexpr int64_t tail_bytes = 4096;

}  // namespace

void give_homes(Op& op, int64_t& next_number) {
  const auto give = [&](Home& home) {
    if (home.buffer == 0) home = {next_number, 0, next_number};
    --next_number;
  };
  std::ranges::for_each(op.input_homes, give);
  give(op.output_home);
}

void DeviceMemory::plan(const Op& op) {
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (op.inputs[i]) plan(op.inputs[i], op.input_homes[i]);
  }
  plan(op.output, op.output_home);
  ++planned_;
}

void DeviceMemory::plan(const Tensor& tensor, const Home& home) {
  int64_t begin = home.address;
  int64_t end = begin + std::max<int64_t>(tensor.byte_span(), 1);
  for (auto after = regions_.lower_bound({home.buffer, end}); after != regions_.begin();) {
    const auto region = std::prev(after);
    if (region->first.first != home.buffer || region->second.end <= begin) break;
    begin = std::min(begin, region->first.second);
    end = std::max(end, region->second.end);
    regions_.erase(region);
  }
  regions_[{home.buffer, begin}] = {end, planned_};
}

void DeviceMemory::place(ggml_tensor& tensor, const Tensor& recorded, const Home& home) {
  auto& [key, region] = *std::prev(regions_.upper_bound({home.buffer, home.address}));
  const int64_t start = key.second / kept_alignment * kept_alignment;
  if (!region.buffer) {
    region.buffer.reset(ggml_backend_alloc_buffer(backend_, region.end - start + tail_bytes));
    if (!region.buffer)
      throw Error(std::format("{} has no room for {} bytes", ggml_backend_name(backend_), region.end - start));
    ggml_backend_buffer_clear(region.buffer.get(), 0);
    allocated_.push_back(key);
  }
  tensor.buffer = region.buffer.get();
  tensor.data = static_cast<char*>(ggml_backend_buffer_get_base(tensor.buffer)) + (home.address - start);
  ggml_backend_buffer_init_tensor(tensor.buffer, &tensor);

  if (recorded.data == nullptr) return;
  for (const auto& [begin, end] : missing(home.storage, home.address, home.address + recorded.byte_span())) {
    ggml_backend_tensor_set(&tensor, recorded.data + (begin - home.address), begin - home.address, end - begin);
  }
  set_held(recorded, home, true);
}

std::vector<std::pair<int64_t, int64_t>> DeviceMemory::missing(int64_t storage, int64_t begin, int64_t end) const {
  std::vector<std::pair<int64_t, int64_t>> gaps;
  for (auto range = held_.lower_bound({storage, 0}); range != held_.end() && range->first < Place{storage, end};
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
       range != held_.end() && range->first < Place{home.storage, end};) {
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
