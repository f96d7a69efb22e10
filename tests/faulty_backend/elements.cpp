#include "faulty_backend/elements.h"

#include <bit>
#include <cstring>
#include <limits>

namespace opdiff::faulty {
namespace {

template <typename T>
T load(const std::byte* from) {
  T value{};
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
void store(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

}  // namespace

std::byte* address(const ggml_tensor& tensor, const Index& index) {
  std::size_t offset = 0;
  for (std::size_t dim = 0; dim < index.size(); ++dim) {
    offset += static_cast<std::size_t>(index[dim]) * tensor.nb[dim];
  }
  return static_cast<std::byte*>(tensor.data) + offset;
}

float get(const ggml_tensor& tensor, const Index& index) {
  const std::byte* from = address(tensor, index);
  switch (tensor.type) {
    case GGML_TYPE_F32:
      return load<float>(from);
    case GGML_TYPE_F16:
      return ggml_fp16_to_fp32(load<ggml_fp16_t>(from));
    case GGML_TYPE_I32:
      return static_cast<float>(load<std::int32_t>(from));
    default:
      GGML_ABORT("the faulty backend cannot read elements of type %s", ggml_type_name(tensor.type));
  }
}

void set(const ggml_tensor& tensor, const Index& index, float value) {
  std::byte* to = address(tensor, index);
  switch (tensor.type) {
    case GGML_TYPE_F32:
      store(to, value);
      break;
    case GGML_TYPE_F16:
      store(to, ggml_fp32_to_fp16(value));
      break;
    case GGML_TYPE_I32:
      store(to, static_cast<std::int32_t>(value));
      break;
    default:
      GGML_ABORT("the faulty backend cannot write elements of type %s", ggml_type_name(tensor.type));
  }
}

std::vector<float> read_row(const ggml_tensor& tensor, const Index& row) {
  std::vector<float> values(static_cast<std::size_t>(tensor.ne[0]));
  if (tensor.type == GGML_TYPE_F32) {
    std::memcpy(values.data(), address(tensor, row), std::span(values).size_bytes());
  } else {
    ggml_get_type_traits(tensor.type)->to_float(address(tensor, row), values.data(), tensor.ne[0]);
  }
  return values;
}

void write_row(const ggml_tensor& tensor, const Index& row, std::span<const float> values) {
  std::memcpy(address(tensor, row), values.data(), values.size_bytes());
}

std::byte* end_of(const ggml_tensor& tensor) { return address(tensor, {}) + ggml_nbytes(&tensor); }

void for_each_row(const ggml_tensor& tensor, const std::function<void(Index)>& visit) {
  for (std::int64_t i3 = 0; i3 < tensor.ne[3]; ++i3) {
    for (std::int64_t i2 = 0; i2 < tensor.ne[2]; ++i2) {
      for (std::int64_t i1 = 0; i1 < tensor.ne[1]; ++i1) {
        visit({0, i1, i2, i3});
      }
    }
  }
}

void for_each_index(const ggml_tensor& tensor, const std::function<void(Index)>& visit) {
  for_each_row(tensor, [&](Index index) {
    for (; index[0] < tensor.ne[0]; ++index[0]) {
      visit(index);
    }
  });
}

void transform(const ggml_tensor& tensor, const std::function<float(float)>& function) {
  for_each_index(tensor, [&](Index index) { set(tensor, index, function(get(tensor, index))); });
}

void multiply(const ggml_tensor& tensor, float gain) {
  transform(tensor, [gain](float value) { return value * gain; });
}

void fill_from(const ggml_tensor& tensor, int dim, std::int64_t first, float value) {
  for_each_index(tensor, [&](Index index) {
    if (index[static_cast<std::size_t>(dim)] >= first) {
      set(tensor, index, value);
    }
  });
}

void assume_contiguous(ggml_tensor& tensor) {
  tensor.nb[0] = ggml_type_size(tensor.type);
  tensor.nb[1] = ggml_row_size(tensor.type, tensor.ne[0]);
  tensor.nb[2] = tensor.nb[1] * static_cast<std::size_t>(tensor.ne[1]);
  tensor.nb[3] = tensor.nb[2] * static_cast<std::size_t>(tensor.ne[2]);
}

float truncate_mantissa(float value, int bits) {
  const int dropped = std::numeric_limits<float>::digits - 1 - bits;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) >> dropped << dropped);
}

}  // namespace opdiff::faulty
