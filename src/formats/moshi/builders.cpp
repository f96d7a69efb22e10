#include "formats/moshi/builders.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <functional>

namespace opdiff::moshi {
namespace {

using Form = Parameters::Form;

constexpr int64_t largest_tensor = int64_t{16} << 30;

void require(bool holds, const char* otherwise) {
  if (!holds) throw Invalid(otherwise);
}

void require_fit(bool holds) { require(holds, "its sources' types or shapes do not suit it"); }

bool tiles(int64_t part, int64_t whole) { return part == 0 ? whole == 0 : whole % part == 0; }
bool tiles(const Dims& part, const Dims& whole) {
  return std::ranges::equal(part, whole, [](int64_t p, int64_t w) { return tiles(p, w); });
}

int32_t bits(float value) { return std::bit_cast<int32_t>(value); }

const Type& type_named(const std::string& name) {
  const Type* type = find_type(name);
  if (type == nullptr) throw Invalid(std::format("this build's ggml has no type {}", name));
  return *type;
}

struct Call {
  const Parameters& parameters;
  Tensor a;
  Tensor b;
  Tensor recorded;

  int count() const { return static_cast<int>(parameters.numbers.size()); }
  float real(int i) const { return static_cast<float>(parameters.numbers[i]); }

  int64_t whole(int i, int64_t low, int64_t high) const {
    const double value = parameters.numbers[i];
    if (value >= static_cast<double>(low) && value <= static_cast<double>(high) && value == std::floor(value)) {
      return static_cast<int64_t>(value);
    }
    throw Invalid(std::format("its parameter {} is not a whole number from {} to {}", value, low, high));
  }

  int32_t integer(int i, int64_t low, int64_t high = INT32_MAX) const {
    return static_cast<int32_t>(whole(i, low, high));
  }

  Dims extents(int rank) const {
    Dims shape{1, 1, 1, 1};
    for (int d = 0; d < rank; ++d) shape[d] = integer(d, 0);
    return shape;
  }

  Tensor like_a() const { return dense(*a.type, a.shape); }
};

Built alias(const Tensor& result, int64_t offset = 0) { return {.result = result, .alias_of = 0, .offset = offset}; }

Built view(const Call& c) {
  require(c.count() >= 2 && c.count() <= 8 && c.count() % 2 == 0, "it needs 2, 4, 6 or 8 parameters");
  const int rank = c.count() / 2;
  Tensor result = dense(*c.a.type, c.extents(rank));
  for (int d = 1; d < 4; ++d) {
    if (d < rank) {
      result.strides[d] = c.whole(rank + d - 1, 0, largest_tensor);
    } else if (d == rank || rank == 1) {
      result.strides[d] = rank == 1 ? result.strides[1] : result.strides[d - 1] * result.shape[d - 1];
    } else {
      result.strides[d] = result.strides[d - 1];
    }
    require(result.strides[d] * static_cast<__int128>(result.shape[d]) <= 2 * largest_tensor,
            "it reaches beyond the limit of 16 GiB");
  }
  return alias(result, c.whole(c.count() - 1, 0, largest_tensor));
}

Built reshape(const Call& c) {
  require(c.count() >= 2 && c.count() <= 4, "it needs 2 to 4 parameters");
  const Tensor result = dense(*c.a.type, c.extents(c.count()));
  require_fit(result.size() == c.a.size() && (c.a.size() == 0 || c.a.is_packed()));
  return alias(result);
}

Built permute(const Call& c) {
  std::array order{-1, -1, -1, -1};
  for (int d = 0; d < 4; ++d) order[c.integer(d, 0, 3)] = d;
  require(!std::ranges::contains(order, -1), "it names an axis twice");
  return alias(c.a.permuted(order));
}

Built copy(const Call& c) {
  require_fit(c.a.size() == c.b.size());
  return {.op = "CPY", .result = c.b, .alias_of = 1};
}

Built mul_mat(const Call& c) {
  const Dims& a = c.a.shape;
  const Dims& b = c.b.shape;
  require_fit(a[0] == b[0] && tiles(a[2], b[2]) && tiles(a[3], b[3]) && c.a.strides[0] <= c.a.strides[1]);
  return {.op = "MUL_MAT", .result = dense(types::f32, {a[1], b[1], b[2], b[3]})};
}

Built get_rows(const Call& c) {
  const Dims& a = c.a.shape;
  const Dims& b = c.b.shape;
  require_fit(c.b.type == &types::i32 && a[2] == b[1] && tiles(a[3], b[2]) && b[3] == 1);
  return {.op = "GET_ROWS",
          .result = dense(c.a.type == &types::i32 ? types::i32 : types::f32, {a[0], b[0], b[1], b[2]})};
}

Built repeat(const Call& c) {
  require_fit(c.a.size() == 0 || tiles(c.a.shape, c.extents(4)));
  return {.op = "REPEAT", .result = dense(*c.a.type, c.extents(4))};
}

Built concat(const Call& c) {
  const int32_t axis = c.integer(0, 0, 3);
  Dims shape = c.a.shape;
  shape[axis] = c.b.shape[axis];
  require_fit(shape == c.b.shape && c.a.type == c.b.type);
  shape[axis] += c.a.shape[axis];
  return {"CONCAT", "", {axis}, dense(*c.a.type, shape)};
}

Built soft_max(const Call& c, float scale, float max_bias) {
  const Dims& a = c.a.shape;
  const Dims& mask = c.b.shape;
  require_fit(c.a.size() == 0 || c.a.is_packed());
  require(c.b || !(max_bias > 0), "it has a bias and no mask");
  require_fit(!c.b || ((c.b.type == &types::f32 || c.b.type == &types::f16) && mask[0] == a[0] && mask[1] >= a[1] &&
                       tiles(mask[2], a[2]) && tiles(mask[3], a[3])));
  return {"SOFT_MAX", "", {bits(scale), bits(max_bias)}, c.like_a()};
}

Built conv_1d(const Call& c) {
  const Dims& kernel = c.a.shape;
  const Dims& x = c.b.shape;
  const int32_t stride = c.integer(0, 1);
  const int32_t padding = c.integer(1, 0);
  const int32_t dilation = c.integer(2, 1);
  const int64_t length = (x[0] + 2 * int64_t{padding} - dilation * (kernel[0] - 1) - 1) / stride + 1;
  require_fit(kernel[1] == x[1] && kernel[3] == 1 && x[3] == 1 && length > 0 && c.a.is_packed());
  return {"IM2COL", "", {stride, 0, padding, 0, dilation}, dense(types::f32, {length, kernel[2], x[2], 1})};
}

Built conv_transpose_1d(const Call& c) {
  const Dims& kernel = c.a.shape;
  const Dims& x = c.b.shape;
  const int32_t stride = c.integer(0, 1);
  require_fit(kernel[2] == x[1] && kernel[3] == 1 && x[2] == 1 && x[3] == 1);
  return {"CONV_TRANSPOSE_1D",
          "",
          {stride, c.integer(1, 0, 0), c.integer(2, 1, 1)},
          dense(types::f32, {(x[0] - 1) * stride + kernel[0], kernel[1], 1, 1})};
}

Built arange(const Call& c) {
  const float start = c.real(0);
  const float step = c.real(2);
  float stop = c.real(1);
  const auto count = static_cast<float>(c.recorded.shape[0]);
  const auto steps = [&] { return std::ceil((stop - start) / step); };
  // Rounding may have changed the count, which backends assert.
  const float doubt = 1 + 1e-5F * (std::abs(start) + std::abs(stop)) / step;
  if (step > 0 && steps() != count && std::abs(steps() - count) <= doubt) stop = start + (count - 0.5F) * step;
  require(step > 0 && steps() == count, "its length does not follow from its parameters");
  return {"ARANGE", "", {bits(start), bits(stop), bits(step)}, dense(types::f32, {c.recorded.shape[0], 1, 1, 1})};
}

Built timestep_embedding(const Call& c) {
  const int32_t width = c.integer(0, 1);
  // An older ggml pads an odd width.
  const int64_t padded = int64_t{width} + width % 2;
  return {"TIMESTEP_EMBEDDING",
          "",
          {width, c.integer(1, 1)},
          dense(types::f32, {c.recorded.shape[0] == padded ? padded : width, c.a.shape[0], 1, 1})};
}

Built per_row(std::string_view op, const Type& type, int64_t width, Dims shape) {
  shape[0] = width;
  return {.op = op, .result = dense(type, shape)};
}

Built argmax(const Call& c) {
  require_fit(c.a.shape[2] == 1 && c.a.shape[3] == 1);
  return per_row("ARGMAX", types::i32, c.a.shape[1], {1, 1, 1, 1});
}

struct Builder {
  size_t sources = 0;
  Form form = Form::null;
  int listed = 0;  // How many numbers its list has, if that is fixed.
  std::function<Built(const Call&)> build;
  size_t optional_sources = 0;
};

Builder arithmetic(std::string_view op) {
  return {2, Form::flag, 0, [=](const Call& c) {
            require_fit(tiles(c.b.shape, c.a.shape));
            return c.parameters.flag ? Built{op, "", {}, c.a, 0} : Built{op, "", {}, c.like_a()};
          }};
}

Builder plain(std::string_view op, std::string_view variant = "") {
  return {1, Form::null, 0, [=](const Call& c) { return Built{op, variant, {}, c.like_a()}; }};
}

Builder with_real(std::string_view op) {
  return {1, Form::number, 0, [=](const Call& c) { return Built{op, "", {bits(c.real(0))}, c.like_a()}; }};
}

const Builder& builder_named(const std::string& name) {
  using enum Form;
  using C = const Call&;
  static const std::map<std::string_view, Builder> builders{
      {"new_tensor", {0, null, 0, [](C c) { return Built{.result = c.recorded}; }}},
      {"add", arithmetic("ADD")},
      {"sub", arithmetic("SUB")},
      {"mul", arithmetic("MUL")},
      {"div", arithmetic("DIV")},
      {"neg", plain("UNARY", "NEG")},
      {"elu", plain("UNARY", "ELU")},
      {"gelu", plain("UNARY", "GELU")},
      {"silu", plain("UNARY", "SILU")},
      {"cont", plain("CONT")},
      {"norm", with_real("NORM")},
      {"rms_norm", with_real("RMS_NORM")},
      {"scale", with_real("SCALE")},
      {"sum", {1, null, 0, [](C c) { return per_row("SUM", *c.a.type, 1, {1, 1, 1, 1}); }}},
      {"sum_rows", {1, null, 0, [](C c) { return per_row("SUM_ROWS", *c.a.type, 1, c.a.shape); }}},
      {"argmax", {1, null, 0, argmax}},
      {"top_k",
       {1, number, 0, [](C c) { return per_row("TOP_K", types::i32, c.whole(0, 1, c.a.shape[0]), c.a.shape); }}},
      {"soft_max", {1, null, 0, [](C c) { return soft_max(c, 1, 0); }}},
      {"soft_max_ext", {1, list, 2, [](C c) { return soft_max(c, c.real(0), c.real(1)); }, 1}},
      {"clamp", {1, list, 2, [](C c) { return Built{"CLAMP", "", {bits(c.real(0)), bits(c.real(1))}, c.a, 0}; }}},
      {"mul_mat", {2, null, 0, mul_mat}},
      {"get_rows", {2, null, 0, get_rows}},
      {"cpy", {2, null, 0, copy}},
      {"cast", {1, word, 0, [](C c) { return Built{"CPY", "", {}, dense(type_named(c.parameters.word), c.a.shape)}; }}},
      {"repeat_4d", {1, list, 4, repeat}},
      {"concat", {2, number, 0, concat}},
      {"conv_1d", {2, list, 3, conv_1d}},
      {"conv_transpose_1d", {2, list, 3, conv_transpose_1d}},
      {"arange", {0, list, 3, arange}},
      {"timestep_embedding", {1, list, 2, timestep_embedding}},
      {"view", {1, list, 0, view}},
      {"reshape", {1, list, 0, reshape}},
      {"permute", {1, list, 4, permute}},
      {"transpose", {1, null, 0, [](C c) { return alias(c.a.permuted({1, 0, 2, 3})); }}},
  };
  const auto found = builders.find(name);
  require(found != builders.end(), "the op is unknown");
  return found->second;
}

}  // namespace

Tensor dense(const Type& type, const Dims& shape) {
  double bytes = static_cast<double>(type.block_bytes) / static_cast<double>(type.block);
  for (const int64_t extent : shape) {
    require(extent >= 0 && extent <= INT32_MAX, "an extent is negative, or 2^31 or more");
    bytes *= static_cast<double>(std::max<int64_t>(extent, 1));
  }
  require(bytes <= largest_tensor, "it is larger than the limit of 16 GiB");
  require(shape[0] % type.block == 0, "its rows are not whole blocks of its type");
  return Tensor::packed(type, shape, nullptr);
}

Built build(const TensorRecord& record, std::span<const Tensor> sources) {
  const Builder& builder = builder_named(record.op);
  require(sources.size() >= builder.sources && sources.size() <= builder.sources + builder.optional_sources,
          "it has the wrong number of sources");
  require(!record.shape.empty() && record.shape.size() <= 4, "its shape does not have 1 to 4 extents");
  Dims shape{1, 1, 1, 1};
  std::ranges::copy(record.shape, shape.begin());
  const Call call{record.parameters, sources.empty() ? Tensor() : sources[0],
                  sources.size() < 2 ? Tensor() : sources[1], dense(type_named(record.type), shape)};
  require(record.parameters.form == builder.form && (builder.listed == 0 || call.count() == builder.listed),
          "its parameters have the wrong form");
  const Built built = builder.build(call);
  if (built.result.type != call.recorded.type || built.result.shape != shape) {
    throw Invalid(std::format("it is recorded as {}, but its sources and parameters give {}", describe(call.recorded),
                              describe(built.result)));
  }
  return built;
}

}  // namespace opdiff::moshi
