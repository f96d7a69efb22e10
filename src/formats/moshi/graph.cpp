#include "formats/moshi/graph.h"

#include <ggml.h>

#include <algorithm>
#include <cstring>
#include <format>

#include "formats/moshi/builders.h"
#include "formats/moshi/links.h"

namespace opdiff::moshi {
namespace {

// The writer's gather is wrong for other types, and it has 32-bit offsets.
bool can_be_gathered(const Tensor& alias) {
  return std::ranges::contains(std::array{&types::f32, &types::i32, &types::f16, &types::bf16}, alias.type) &&
         alias.byte_span() <= INT32_MAX;
}

int32_t unary_number(std::string_view variant) {
  int32_t number = 0;
  while (variant != ggml_unary_op_name(static_cast<ggml_unary_op>(number))) ++number;
  return number;
}

}  // namespace

Graph::Graph(Description description, std::span<const std::byte> payloads)
    : description_(std::move(description)), payloads_(payloads) {
  if (description_.payload_bytes != std::ssize(payloads)) {
    throw Invalid(
        std::format("nbytes is {}, but its .tensors file has {} bytes", description_.payload_bytes, payloads.size()));
  }
  check_groups(description_);
  std::map<std::string, size_t> value_of;
  for (const std::string& id : execution_order(description_)) {
    const TensorRecord& record = description_.tensors.at(id);
    std::vector<size_t> sources(record.sources.size());
    std::ranges::transform(record.sources, sources.begin(), [&](const std::string& s) { return value_of.at(s); });
    try {
      value_of[id] = add_tensor(record, std::move(sources));
    } catch (const Invalid& invalid) {
      throw Invalid(std::format("tensor {} ({}): {}", id, record.op, invalid.what()));
    }
  }

  int64_t end = 0;
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (const auto& [id, record] : description_.tensors) {
    if (record.length > 0) ranges.emplace_back(record.offset, record.length);
  }
  std::ranges::sort(ranges);
  for (const auto& [offset, length] : ranges) {
    if (offset < end) throw Invalid(std::format("two payloads overlap at byte {}", offset));
    end = offset + length;
  }

  for (Value& value : values_) {
    Storage& storage = storages_[value.storage];
    value.agrees = agrees_with_storage(value);
    // A leaf's payload is from before the run and an alias's from after it, so a difference shows a write.
    if (storage.is_leaf && !value.agrees) storage.has_hidden_write = true;
    if (!value.is_unmarked && storage.first_write == SIZE_MAX) storage.has_hidden_write = true;
  }
}

size_t Graph::add_tensor(const TensorRecord& record, std::vector<size_t> sources) {
  std::vector<Tensor> layouts(sources.size());
  std::ranges::transform(sources, layouts.begin(), [&](size_t source) { return values_[source].layout; });
  const Built built = build(record, layouts);
  const bool is_alias = built.alias_of >= 0;
  const std::byte* payload = payload_of(record, built.result, is_alias);
  Step step{&record, built.op, built.variant, built.params, std::move(sources)};
  if (built.op == "IM2COL") return add_convolution(std::move(step), built.result, payload);

  const bool is_empty = built.result.size() == 0;
  if (is_alias) {
    step.output = add_alias(step.inputs[built.alias_of], built.result, built.offset);
    Value& value = values_.back();
    value.gathered = payload;
    value.is_unmarked = record.length > 0 || is_empty;
    if (!built.op.empty() && !is_empty) {
      Storage& storage = storages_[value.storage];
      storage.first_write = std::min(storage.first_write, steps_.size());
      storage.written_begin = std::min(storage.written_begin, value.address);
      storage.written_end = std::max(storage.written_end, value.address + value.layout.byte_span());
    }
  } else {
    if (built.op.empty() && payload == nullptr && !is_empty) throw Invalid("it is a leaf without a payload");
    step.output = add_owner(built.result, payload, built.op.empty());
  }
  if (built.op == "CPY") step.inputs.resize(1);  // It does not read its destination.
  // ggml runs no op whose result is empty.
  if (!built.op.empty() && !is_empty) steps_.push_back(step);
  return step.output;
}

size_t Graph::add_owner(const Tensor& layout, const std::byte* payload, bool is_leaf) {
  values_.push_back({layout, storages_.size()});
  storages_.push_back({layout.byte_span(), payload, is_leaf});
  return values_.size() - 1;
}

size_t Graph::add_alias(size_t source, const Tensor& layout, int64_t offset) {
  const Value alias{layout, values_[source].storage, values_[source].address + offset};
  if (layout.size() > 0) {
    if (!layout.is_well_formed()) throw Invalid("its layout splits the blocks of its type");
    if (alias.address + layout.byte_span() > storages_[alias.storage].bytes) {
      throw Invalid("it reaches beyond the memory that it views");
    }
  }
  values_.push_back(alias);
  return values_.size() - 1;
}

// The capture holds the product, under the shape of the last reshape, but not the columns.
size_t Graph::add_convolution(Step im2col, const Tensor& result, const std::byte* payload) {
  const Tensor kernel = values_[im2col.inputs[0]].layout;
  const int64_t taps = kernel.shape[0] * kernel.shape[1];
  const int64_t places = result.shape[0] * result.shape[2];
  im2col.output = add_owner(dense(types::f16, {taps, result.shape[0], result.shape[2], 1}), nullptr);
  const size_t columns = add_alias(im2col.output, dense(types::f16, {taps, places, 1, 1}));
  const size_t filters = add_alias(im2col.inputs[0], dense(*kernel.type, {taps, kernel.shape[2], 1, 1}));
  const size_t product = add_owner(dense(types::f32, {places, kernel.shape[2], 1, 1}), payload);
  if (result.size() > 0) {
    steps_.push_back(im2col);
    steps_.push_back({im2col.record, "MUL_MAT", "", {}, {columns, filters}, product});
  }
  return add_alias(product, result);
}

const std::byte* Graph::payload_of(const TensorRecord& record, const Tensor& layout, bool is_alias) const {
  if (record.offset < 0 || record.length < 0 || record.length > std::ssize(payloads_) ||
      record.offset > std::ssize(payloads_) - record.length) {
    throw Invalid(std::format("its {} bytes at offset {} lie outside the .tensors file", record.length, record.offset));
  }
  if (record.length == 0 || (is_alias && !can_be_gathered(layout))) return nullptr;
  const int64_t needed = dense(*layout.type, layout.shape).byte_span();
  if (record.length != needed) {
    throw Invalid(std::format("its payload has {} bytes, but {} needs {}", record.length, describe(layout), needed));
  }
  return &payloads_[record.offset];
}

// Leaves out the bytes that the graph is known to write.
bool Graph::agrees_with_storage(const Value& value) const {
  const Storage& storage = storages_[value.storage];
  if (value.gathered == nullptr || storage.payload == nullptr) return true;
  const Tensor& layout = value.layout;
  const int64_t width = layout.type->block_bytes;
  const std::byte* gathered = value.gathered;
  for (int64_t first = 0; first < layout.size(); first += layout.shape[0]) {
    const Dims row = position(layout.shape, first);
    int64_t address = value.address;
    for (int d = 1; d < 4; ++d) address += row[d] * layout.strides[d];
    for (int64_t i = 0; i < layout.shape[0]; ++i, address += layout.strides[0], gathered += width) {
      const bool is_written = address + width > storage.written_begin && address < storage.written_end;
      if (!is_written && std::memcmp(gathered, storage.payload + address, width) != 0) return false;
    }
  }
  return true;
}

std::string_view Graph::doubt(const Value& value, size_t step, bool is_output) const {
  const Storage& storage = storages_[value.storage];
  if (value.layout.size() == 0) return {};
  const bool is_read_first = storage.is_leaf && !is_output && step <= storage.first_write;
  if (storage.first_write != SIZE_MAX && !is_read_first) return "some of its values are overwritten in place";
  if (storage.payload == nullptr) return "the capture lacks some of its values";
  if (storage.has_hidden_write) return "a copy that the capture omits may overwrite some of its values";
  if (!value.agrees) return "it reads a view whose payload differs from its source's";
  return {};
}

OpRan Graph::op(size_t index) const {
  const Step& step = steps_[index];
  OpRan ran{.op = {.op = std::string(step.op),
                   .variant = std::string(step.variant),
                   .name = step.record->name,
                   .backend = "unknown backend",
                   .params = step.params,
                   .group = group_path(description_, step.record->group),
                   .source = step.record->caller}};
  ran.op.params[0] = step.variant.empty() ? step.params[0] : unary_number(step.variant);
  const auto fill = [&](Tensor& tensor, Home& home, const Value& value, bool is_output) {
    const Storage& storage = storages_[value.storage];
    const auto number = static_cast<int64_t>(value.storage) + 1;
    const int64_t address = value.layout.size() > 0 ? value.address : 0;
    home = {number, address, number, storage.is_leaf};
    tensor = value.layout;
    const std::string_view reason = doubt(value, index, is_output);
    if (reason.empty() && storage.payload != nullptr) tensor.data = storage.payload + address;
    if (ran.unreadable.empty()) ran.unreadable = reason;
  };
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    fill(ran.op.inputs[i], ran.op.input_homes[i], values_[step.inputs[i]], false);
  }
  fill(ran.op.output, ran.op.output_home, values_[step.output], true);
  return ran;
}

}  // namespace opdiff::moshi
