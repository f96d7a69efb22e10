#pragma once

#include <ggml-cpp.h>

#include <map>
#include <vector>

#include "graph/op.h"

namespace opdiff {

// Gives some ops' tensors the same overlaps and alignment on a device as they had when they were recorded.
//
// Tensors whose recorded bytes overlap share a region. A region exists from its first op to its last, so weights come
// and go, and a model that does not fit the device still replays.
class DeviceMemory {
 public:
  explicit DeviceMemory(ggml_backend_t backend) : backend_(backend) {}

  // Call for every op in order, and then `place` and `release` for each in the same order.
  void plan(const Op& op);

  // Points `tensor` at its home, and uploads whichever of `recorded`'s bytes the device does not hold yet.
  // Throws Error if the device has no room.
  void place(ggml_tensor& tensor, const Tensor& recorded, const Home& home);
  // Whether the tensor has recorded bytes, or an earlier op has computed them all.
  bool can_supply(const Tensor& tensor, const Home& home) const;
  // Notes that an op wrote these bytes on the device, or that it was skipped, so that they must be uploaded.
  void set_held(const Tensor& tensor, const Home& home, bool is_held);
  void release();

 private:
  struct Region {
    int64_t end = 0;
    int64_t last_op = 0;
    ggml_backend_buffer_ptr buffer;
  };
  using Place = std::pair<int64_t, int64_t>;  // A buffer or a storage, and an address.

  void plan(const Tensor& tensor, const Home& home);
  std::vector<std::pair<int64_t, int64_t>> missing(int64_t storage, int64_t begin, int64_t end) const;

  ggml_backend_t backend_;
  std::map<Place, Region> regions_;
  std::map<Place, int64_t> held_;  // The ends of the ranges that hold a storage's values.
  std::vector<Place> allocated_;
  int64_t planned_ = 0;
  int64_t released_ = 0;
};

// Gives each tensor whose home is unknown one of its own. `next_number` is negative, and counts down.
void give_homes(Op& op, int64_t& next_number);

}  // namespace opdiff
