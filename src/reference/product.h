// Sums of products and their error budgets: the core of matrix products, convolution and attention.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "reference/arithmetic.h"
#include "reference/dense.h"
#include "reference/q8.h"
#include "reference/work.h"

namespace opdiff {

// For Work::gain_allowance. One term can dominate a sum, and then its two operands' roundings scale the whole result.
constexpr double product_gain_allowance = 2 * float16_roundoff;

// Whether a backend could use this arithmetic on weights of this type. Rows have `length` elements.
bool suits_weights(Arithmetic arithmetic, const Type& weights, int64_t length);

// Rows of one side of a product, rounded as an arithmetic rounds them, with the sizes that its budget needs.
class Operand {
 public:
  using Reader = std::function<void(int64_t row, std::span<float> values)>;

  static Operand weights(const Type& type, int64_t rows, int64_t length, Arithmetic arithmetic, const Reader& read);
  // Reads on several threads.
  // `q8_precision` is the type in which a backend may work out 8-bit codes.
  static Operand activations(int64_t rows, int64_t length, Arithmetic arithmetic, const Reader& read,
                             const Type& q8_precision = types::f32);

  int64_t rows() const { return std::ssize(facts_); }
  std::span<const float> row(int64_t index) const { return {&values_[index * length_], static_cast<size_t>(length_)}; }

 private:
  friend struct Products;
  friend class Checksum;

  struct RowFacts {
    Magnitude size;
    // Activations only.
    std::vector<Tie> ties;
    double q8_error_squares = 0;
    int64_t nonzero = 0;
    bool holds_probabilities = false;
    int64_t swamped = 0;  // Probabilities too small to move a float16 sum, and their total.
    double swamped_mass = 0;

    double error_per_weight_norm() const;
  };

  Operand(int64_t rows, int64_t length, Arithmetic arithmetic);
  std::span<float> mutable_row(int64_t index) { return {&values_[index * length_], static_cast<size_t>(length_)}; }
  void round_activations(int64_t index, const Type& q8_precision);
  void measure(int64_t index);

  int64_t length_;
  Arithmetic arithmetic_;
  const Type* weight_type_ = nullptr;
  std::unique_ptr<float[]> values_;
  std::unique_ptr<float[]> size_squares_;  // Statistical arithmetic only.
  std::vector<RowFacts> facts_;
};

// Every row of `weights` times `count` rows of `activations`, from `first` on. Weight rows vary fastest.
struct Products {
  Products(const Operand& weights, const Operand& activations, int64_t first, int64_t count);

  // The results for one activation row, counted from `first`, to be put at the flat index `destination`.
  Expected line(int64_t index, int64_t destination) const;

  int64_t width;
  std::vector<double> value;
  std::vector<double> slack;
  std::vector<double> noise;  // Empty unless the arithmetic is statistical.

 private:
  void add_float32_error(const Operand& weights, const Operand::RowFacts& x, int64_t at);
  void add_coarse_error(const Operand& weights, const Operand::RowFacts& x, int64_t at);

  std::vector<double> repeating_;  // For each row of weights, once it is needed.
};

}  // namespace opdiff
