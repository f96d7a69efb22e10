#pragma once

#include <ggml-backend.h>

#include <optional>
#include <vector>

#include "graph/op.h"

namespace opdiff {

// Finds the bytes that a node changes outside its result: around it, between its rows, and in its inputs.
class StrayWatch {
 public:
  static constexpr int64_t margin = 4096;

  // Call before the node runs. `output_before` is what the result's span holds, and must outlast the watch.
  StrayWatch(const ggml_tensor& node, const std::byte* output_before);
  StrayWatch(const StrayWatch&) = delete;

  // Also watches this input, which now holds these bytes. They must outlast the watch.
  void add_input(int index, const std::byte* bytes);
  // Call after the node has run, with what the result's span holds now.
  std::optional<Stray> find(const std::byte* output_after) const;

 private:
  struct Zone {
    Stray::Place place;
    int input;
    int64_t begin, end;  // From the result's start, for a margin.
    const std::byte* before;
    std::vector<std::byte> copy;
  };

  void add_margin(Stray::Place place, int64_t begin, int64_t end);
  const std::byte* read(const Zone& zone, std::vector<std::byte>& buffer) const;
  bool may_change(const Zone& zone, int64_t offset) const;

  const ggml_tensor& node_;
  const std::byte* output_before_;
  Type type_;  // Its sizes alone, since the ggml of a program may have types that ours lacks.
  Tensor result_{&type_};
  std::vector<Zone> zones_;
};

}  // namespace opdiff
