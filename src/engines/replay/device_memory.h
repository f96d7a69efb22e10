#pragma once

#include <ggml-cpp.h>

#include <map>
#include <set>
#include <vector>

#include "graph/op.h"

namespace opdiff {

// Gives some ops' tensors the same overlaps and alignment on a device as they had when they were recorded.
//
// Tensors whose recorded bytes overlap share a region, with a margin at each end. A region exists from its first op to
// its last, so weights come and go, and a model that does not fit the device still replays. A storage moves only
// where the device needs it to: to the device's alignment, or away from others if scratch space follows it.
class DeviceMemory {
 public:
  explicit DeviceMemory(ggml_backend_t backend, uint8_t fill = 0) : backend_(backend), fill_(fill) {}

  // Call for every op in order, before anything else.
  void plan(const Op& op);

  // Throws Error if the device has no room.
  void point(ggml_tensor& tensor, const Home& home);
  // Uploads to `tensor` whichever of the recorded bytes the device does not hold yet.
  void upload(const ggml_tensor& tensor, const Tensor& recorded, const Home& home);

  // Whether the tensor has recorded bytes, or an earlier op has computed them all.
  bool can_supply(const Tensor& tensor, const Home& home) const;
  // Notes that an op wrote these bytes on the device, or that it was skipped, so that they must be uploaded.
  void set_held(const Tensor& tensor, const Home& home, bool is_held);
  // Call after each planned op, to free the regions that it was the last to use.
  void release();
  // Starts afresh, with `fill` in every byte. Regions that no op writes keep their uploads, unless the fill is new.
  void reset(uint8_t fill);

 private:
  struct Region {
    int64_t end = 0;
    int64_t last_op = 0;
    int64_t scratch = 0;  // What the backend may use past the end.
    bool is_written = false;
    ggml_backend_buffer_ptr buffer;
    std::set<int64_t> storages;
  };
  using Place = std::pair<std::array<int64_t, 2>, int64_t>;  // An address space, and an address in it.

  Place place_of(const Home& home) const;

  void plan(const Tensor& tensor, const Home& home, int64_t allotted, bool is_written);
  std::vector<std::pair<int64_t, int64_t>> missing(int64_t storage, int64_t begin, int64_t end) const;

  ggml_backend_t backend_;
  uint8_t fill_;
  std::map<Place, Region> regions_;
  std::set<int64_t> storages_, apart_;
  // By storage and recorded address: the ends of the ranges that hold its values.
  std::map<std::pair<int64_t, int64_t>, int64_t> held_;
  std::vector<Place> allocated_;
  int64_t planned_ = 0;
  int64_t released_ = 0;
};

// A tensor of this layout with no op and no memory.
ggml_tensor leaf_like(const Tensor& layout);

}  // namespace opdiff
