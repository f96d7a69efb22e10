#include "reference/matmul.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/parallel.h"
#include "reference/checksum.h"
#include "reference/product.h"
#include "reference/shapes.h"

namespace opdiff {
namespace {

// A part decodes this many rows of weights once, and keeps them in the cache while the activations pass.
constexpr int64_t weight_rows_per_part = Checksum::weight_rows;
constexpr int64_t activation_rows_per_pass = 120;

// The output rows that one plane of weights serves.
struct Group {
  int64_t i2, i3;
  int64_t begin, end;  // Places in the list of output rows.
};

// `count` rows of weights from `start` on. Where rows run across memory, reading them one by one would miss the cache.
Operand read_tile(const Tensor& weights, const Dims& start, int64_t count, Arithmetic arithmetic) {
  const int64_t length = weights.shape[0];
  if (weights.type->is_quantised() || weights.strides[0] <= weights.strides[1] || count == 1) {
    return Operand::weights(*weights.type, count, length, arithmetic, [&](int64_t row, std::span<float> values) {
      weights.read({0, start[1] + row, start[2], start[3]}, values);
    });
  }
  constexpr int64_t depth = 16;
  const Tensor across = weights.permuted({1, 0, 2, 3});
  thread_local std::vector<float> rows;
  rows.resize(std::max<size_t>(rows.size(), count * length));
  std::array<std::array<float, weight_rows_per_part>, depth> block;
  for (int64_t first = 0; first < length; first += depth) {
    const int64_t lines = std::min(depth, length - first);
    for (int64_t k = 0; k < lines; ++k)
      across.read({start[1], first + k, start[2], start[3]}, std::span(block[k]).first(count));
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t k = 0; k < lines; ++k) rows[row * length + first + k] = block[k][row];
    }
  }
  return Operand::weights(*weights.type, count, length, arithmetic, [&](int64_t row, std::span<float> values) {
    std::copy_n(&rows[row * length], length, values.begin());
  });
}

// `source_of` gives the start of the row of activations behind an output row.
Work grouped_product(const Tensor& weights, const Tensor& activations, Arithmetic arithmetic, std::vector<Group> groups,
                     std::vector<int64_t> output_rows, const std::function<Dims(int64_t)>& source_of) {
  const int64_t length = weights.shape[0];
  const int64_t width = weights.shape[1];
  if (!suits_weights(arithmetic, *weights.type, length)) return {};
  const auto rounded = std::make_shared<const Operand>(Operand::activations(
      std::ssize(output_rows), length, arithmetic,
      [&](int64_t place, std::span<float> values) { activations.read(source_of(output_rows[place]), values); }));

  const int64_t tiles = divide_up(width, weight_rows_per_part);
  const int64_t parts = tiles * std::ssize(groups);
  auto run = [=, groups = std::move(groups), output_rows = std::move(output_rows)](int64_t part, Sink& sink) {
    const Group& group = groups[part / tiles];
    const int64_t top = part % tiles * weight_rows_per_part;
    const Operand tile =
        read_tile(weights, {0, top, group.i2, group.i3}, std::min(weight_rows_per_part, width - top), arithmetic);
    const auto destination = [&](int64_t place) { return output_rows[place] * width + top; };
    // Statistical tests need every element's error.
    const Tensor* output = traits(arithmetic).statistical ? nullptr : sink.output_to_screen();
    const int64_t rows = group.end - group.begin;
    std::vector<bool> is_right(rows);
    if (output != nullptr && output->size() == width * std::ssize(output_rows)) {
      std::vector<double> results(rows * tile.rows());
      for (int64_t row = 0; row < rows; ++row)
        output->read_flat(destination(group.begin + row), std::span(results).subspan(row * tile.rows(), tile.rows()));
      is_right = Checksum(tile, part).clears(*rounded, group.begin, rows, results.data(), tile.rows(), 1);
      sink.vouch(tile.rows() * std::ranges::count(is_right, true));
    }
    for_each_open_run(is_right, activation_rows_per_pass, [&](int64_t first, int64_t count) {
      const Products products(tile, *rounded, group.begin + first, count);
      for (int64_t row = 0; row < count; ++row) sink.put(products.line(row, destination(group.begin + first + row)));
    });
  };
  return {parts, std::move(run), product_gain_allowance};
}

}  // namespace

Work matmul(const Tensor& weights, const Tensor& activations, Arithmetic arithmetic) {
  const Dims& shape = activations.shape;
  require_fit(weights.size() > 0 && shape[0] == weights.shape[0] && shape[2] % weights.shape[2] == 0 &&
              shape[3] % weights.shape[3] == 0);
  const int64_t rows_per_group = shape[1] * (shape[2] / weights.shape[2]);
  std::vector<Group> groups;
  for (int64_t begin = 0; begin < activations.rows(); begin += rows_per_group) {
    const int64_t plane = begin / rows_per_group;
    const int64_t i3 = plane / weights.shape[2] / (shape[3] / weights.shape[3]);
    groups.push_back({plane % weights.shape[2], i3, begin, begin + rows_per_group});
  }
  std::vector<int64_t> output_rows(activations.rows());
  std::ranges::iota(output_rows, 0);
  return grouped_product(weights, activations, arithmetic, std::move(groups), std::move(output_rows), [&](int64_t row) {
    const Dims at = position({1, shape[1], shape[2], shape[3]}, row);
    return Dims{0, at[1], at[2], at[3]};
  });
}

Work matmul_by_expert(const Tensor& experts, const Tensor& activations, const Tensor& choices, Arithmetic arithmetic) {
  require_fit(experts.size() > 0 && activations.size() > 0 && activations.shape[0] == experts.shape[0] &&
              choices.rows() == activations.shape[2]);
  std::map<int64_t, std::vector<int64_t>> rows_of_expert;
  for (int64_t row = 0; const double choice : choices.values()) {
    if (choice < 0 || choice >= static_cast<double>(experts.shape[2]))
      throw NoReference("it names an expert that does not exist");
    rows_of_expert[static_cast<int64_t>(choice)].push_back(row++);
  }
  std::vector<Group> groups;
  std::vector<int64_t> output_rows;
  for (const auto& [expert, rows] : rows_of_expert) {
    groups.push_back({expert, 0, std::ssize(output_rows), std::ssize(output_rows) + std::ssize(rows)});
    output_rows.append_range(rows);
  }
  const int64_t used = choices.shape[0];
  Work work = grouped_product(experts, activations, arithmetic, std::move(groups), std::move(output_rows),
                              [&](int64_t row) { return Dims{0, row % used % activations.shape[1], row / used, 0}; });
  const int64_t group_count = std::ssize(rows_of_expert);
  for (int64_t group = 1; group <= group_count; ++group) work.group_ends.push_back(work.parts / group_count * group);
  return work;
}

}  // namespace opdiff
