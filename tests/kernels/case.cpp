#include <algorithm>
#include <cstring>
#include <numeric>
#include <random>

#include "harness.h"

namespace opdiff::testing {

struct Case::Random : std::mt19937_64 {
  using std::mt19937_64::mt19937_64;
};

Case::Case(uint64_t seed) : context(ggml_init({.mem_size = 256 << 20})), random_(std::make_unique<Random>(seed)) {}
Case::~Case() { ggml_free(context); }

int64_t Case::between(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(*random_); }
float Case::uniform(float low, float high) { return std::uniform_real_distribution(low, high)(*random_); }
float Case::normal() { return std::normal_distribution<float>()(*random_); }

Dims Case::shape(const Dims& largest) {
  Dims result;
  std::ranges::transform(largest, result.begin(), [&](int64_t extent) { return between(1, extent); });
  return result;
}

ggml_type Case::weight_type() {
  for (;;) {
    const auto type = static_cast<ggml_type>(between(0, GGML_TYPE_COUNT - 1));
    if (type == GGML_TYPE_F32 || ggml_get_type_traits(type)->to_float != nullptr) return type;
  }
}

ggml_tensor* Case::packed(ggml_type type, const Dims& shape, const Values& values) {
  ggml_tensor* tensor = ggml_new_tensor(context, type, 4, shape.data());
  std::vector<float> numbers(element_count(shape));
  std::ranges::generate(numbers, [&] { return values ? values() : normal(); });
  if (type == GGML_TYPE_I32) {
    std::ranges::copy(numbers, static_cast<int32_t*>(tensor->data));
  } else if (type == GGML_TYPE_I16) {
    std::ranges::copy(numbers, static_cast<int16_t*>(tensor->data));
  } else {
    const std::vector<float> importance(shape[0], 1);
    ggml_quantize_chunk(type, numbers.data(), tensor->data, 0, ggml_nrows(tensor), shape[0],
                        ggml_quantize_requires_imatrix(type) ? importance.data() : nullptr);
  }
  return tensor;
}

ggml_tensor* Case::stored_in_random_order(ggml_type type, const Dims& shape, const Values& values, int first_moved) {
  if (coin()) return packed(type, shape, values);
  std::array order{0, 1, 2, 3};
  std::shuffle(order.begin() + first_moved, order.end(), *random_);
  const Dims stored{shape[order[0]], shape[order[1]], shape[order[2]], shape[order[3]]};
  const int64_t block = ggml_blck_size(type);
  const int64_t lead = between(0, 2);
  ggml_tensor* padded =
      packed(type, {stored[0] + block * (lead + between(0, 2)), stored[1], stored[2], stored[3]}, values);
  ggml_tensor* view = ggml_view_4d(context, padded, stored[0], stored[1], stored[2], stored[3], padded->nb[1],
                                   padded->nb[2], padded->nb[3], lead * ggml_type_size(type));
  return ggml_permute(context, view, order[0], order[1], order[2], order[3]);
}

ggml_tensor* Case::strided(ggml_type type, const Dims& shape, const Values& values) {
  return stored_in_random_order(type, shape, values, 1);
}

ggml_tensor* Case::scattered(ggml_type type, const Dims& shape, const Values& values) {
  return stored_in_random_order(type, shape, values, ggml_is_quantized(type) ? 1 : 0);
}

ggml_tensor* Case::indices(ggml_type type, const Dims& shape, const std::vector<int64_t>& numbers) {
  ggml_tensor* tensor = ggml_new_tensor(context, type, 4, shape.data());
  GGML_ASSERT(std::ssize(numbers) == element_count(shape));
  if (type == GGML_TYPE_I32) {
    std::ranges::copy(numbers, static_cast<int32_t*>(tensor->data));
  } else {
    std::ranges::copy(numbers, static_cast<int64_t*>(tensor->data));
  }
  return tensor;
}

std::vector<int64_t> Case::distinct(int64_t count, int64_t limit) {
  std::vector<int64_t> numbers(limit);
  std::ranges::iota(numbers, 0);
  std::ranges::shuffle(numbers, *random_);
  numbers.resize(count);
  return numbers;
}

}  // namespace opdiff::testing
