// A capture as ggml's ops, with the values that can be trusted.
#pragma once

#include <span>

#include "formats/moshi/description.h"
#include "graph/op_stream.h"

namespace opdiff::moshi {

class Graph {
 public:
  // `payloads` must outlive the graph. Throws Invalid.
  Graph(Description description, std::span<const std::byte> payloads);

  size_t size() const { return steps_.size(); }
  OpRan op(size_t index) const;

 private:
  // The memory of one tensor and its aliases.
  struct Storage {
    int64_t bytes = 0;
    const std::byte* payload = nullptr;
    bool is_leaf = false;
    size_t first_write = SIZE_MAX;  // The first step that writes it in place.
    int64_t written_begin = INT64_MAX;
    int64_t written_end = 0;
    bool has_hidden_write = false;  // The writer drops copies that are roots.
  };

  struct Value {
    Tensor layout;
    size_t storage = 0;
    int64_t address = 0;
    const std::byte* gathered = nullptr;  // An alias's own payload: its elements in order, after the run.
    bool is_unmarked = true;              // False for an alias that the writer gave no payload.
    bool agrees = true;                   // With its storage's payload.
  };

  struct Step {
    const TensorRecord* record;
    std::string_view op;
    std::string_view variant;
    std::array<int32_t, 16> params;
    std::vector<size_t> inputs;  // These and the output index `values_`.
    size_t output;
  };

  size_t add_tensor(const TensorRecord& record, std::vector<size_t> sources);
  size_t add_owner(const Tensor& layout, const std::byte* payload, bool is_leaf = false);
  size_t add_alias(size_t source, const Tensor& layout, int64_t offset = 0);
  size_t add_convolution(Step im2col, const Tensor& result, const std::byte* payload);
  const std::byte* payload_of(const TensorRecord& record, const Tensor& layout, bool is_alias) const;
  bool agrees_with_storage(const Value& value) const;
  // Why the payload may not be what the step read or wrote. Empty if it is.
  std::string_view doubt(const Value& value, size_t step, bool is_output) const;

  Description description_;
  std::span<const std::byte> payloads_;
  std::vector<Storage> storages_;
  std::vector<Value> values_;
  std::vector<Step> steps_;
};

}  // namespace opdiff::moshi
