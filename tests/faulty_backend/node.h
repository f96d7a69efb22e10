// One op on its way to the CPU backend. It holds copies of the tensors' headers, so a fault can change parameters,
// shapes and strides while the caller's graph and input data stay as they were.
#pragma once

#include <ggml.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "faulty_backend/elements.h"

namespace opdiff::faulty {

class CpuDelegate;
struct Fault;

class Node {
 public:
  Node(const ggml_tensor& tensor, std::span<const Fault* const> faults, CpuDelegate& cpu);
  Node(const Node&) = delete;
  Node(Node&&) = delete;
  Node& operator=(const Node&) = delete;
  Node& operator=(Node&&) = delete;
  ~Node() = default;

  ggml_tensor& out() { return out_; }
  ggml_tensor& src(std::size_t slot) { return sources_.at(slot); }
  [[nodiscard]] bool has_src(std::size_t slot) const { return out_.src[slot] != nullptr; }
  void drop_src(std::size_t slot) { out_.src[slot] = nullptr; }

  [[nodiscard]] bool is_in_place() const { return out_.data == sources_[0].data; }
  [[nodiscard]] int threads() const;

  // Moves an input to private memory, where its values may be changed.
  ggml_tensor& copy_src(std::size_t slot);

  // Replaces an input by one of `count` slices along `dim`, of which slice i is the original's slice pick(i).
  void gather_src(std::size_t slot, std::size_t dim, std::int64_t count,
                  const std::function<std::int64_t(std::int64_t)>& pick);

  template <typename T>
  [[nodiscard]] T param(std::size_t slot) const {
    return std::bit_cast<T>(out_.op_params[slot]);
  }

  template <typename T>
  void set_param(std::size_t slot, T value) {
    out_.op_params[slot] = std::bit_cast<std::int32_t>(value);
  }

  // Applies the faults that have not run yet, then computes the result. Later calls do nothing more.
  ggml_status compute();

  // Computes, but output elements from `first` on along the innermost dimension keep their old contents.
  void compute_only_before(std::int64_t first);

  // Computes, then replaces each output element by function(input, output), where input is from the first source.
  void compute_then_map(const std::function<float(float, float)>& function);

 private:
  ggml_tensor out_;
  std::array<ggml_tensor, GGML_MAX_SRC> sources_{};
  std::vector<std::vector<std::byte>> private_memory_;
  std::span<const Fault* const> pending_;
  CpuDelegate* cpu_;
  std::optional<ggml_status> status_;
};

}  // namespace opdiff::faulty
