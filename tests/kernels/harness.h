// Property tests of the reference kernels against ggml's CPU backend.
#pragma once

#include <ggml.h>

#include <functional>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <vector>

#include "tensor/tensor.h"

namespace opdiff::testing {

// The seeded source of one random case.
class Case {
 public:
  explicit Case(uint64_t seed);
  ~Case();

  ggml_context* const context;

  int64_t between(int64_t low, int64_t high);  // Inclusive.
  float uniform(float low, float high);
  float normal();
  bool coin() { return between(0, 1) == 1; }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int64_t>(choices.size()) - 1)];
  }
  Dims shape(const Dims& largest);
  // Any type that weights are stored in.
  ggml_type weight_type();

  using Values = std::function<float()>;

  // A contiguous tensor. Values are standard normal unless `values` says otherwise.
  ggml_tensor* packed(ggml_type type, const Dims& shape, const Values& values = {});
  // Rows are contiguous. Half of the time they are padded, and the outer dimensions are stored in another order.
  ggml_tensor* strided(ggml_type type, const Dims& shape, const Values& values = {});
  // As `strided`, but even a row's elements may be apart.
  ggml_tensor* scattered(ggml_type type, const Dims& shape, const Values& values = {});
  // A contiguous i32 or i64 tensor of these numbers.
  ggml_tensor* indices(ggml_type type, const Dims& shape, const std::vector<int64_t>& numbers);
  // `count` different numbers below `limit`.
  std::vector<int64_t> distinct(int64_t count, int64_t limit);

 private:
  ggml_tensor* stored_in_random_order(ggml_type type, const Dims& shape, const Values& values, int first_moved);

  struct Random;
  std::unique_ptr<Random> random_;
};

// Builds one node whose sources need no computing.
using Generator = std::function<ggml_tensor*(Case&)>;

// Registers the test "Kernels.NAME", and counts as coverage of the rule for `op` ("ADD", "UNARY SILU"). For each seed
// it runs the node on ggml's CPU backend, and the judge must find the result right; then it spoils one element, and
// the judge must find that. Set OPDIFF_TEST_CASES for a longer search.
struct Property {
  Property(std::string_view op, Generator generator, std::string_view suffix = "");
};

}  // namespace opdiff::testing
