#include "tensor/type.h"

#include <ggml.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <vector>

namespace opdiff {

namespace types {
using enum Type::Kind;
const Type f64{"f64", real, 1, 8, 0x1p-53, DBL_MIN, DBL_MAX};
const Type f32{"f32", real, 1, 4, 0x1p-24, FLT_MIN, FLT_MAX};
const Type f16{"f16", real, 1, 2, 0x1p-11, 0x1p-14, 65504};
const Type bf16{"bf16", real, 1, 2, 0x1p-8, FLT_MIN, 0x1.fep127};
const Type i8{"i8", integer, 1, 1};
const Type i16{"i16", integer, 1, 2};
const Type i32{"i32", integer, 1, 4};
const Type i64{"i64", integer, 1, 8};
}  // namespace types

namespace {

std::vector<Type> list_quantised_types() {
  std::vector<Type> list;
  for (int id = 0; id < GGML_TYPE_COUNT; ++id) {
    const ggml_type_traits& traits = *ggml_get_type_traits(static_cast<ggml_type>(id));
    if (!traits.is_quantized) continue;
    list.push_back(
        {.name = traits.type_name,
         .kind = Type::Kind::quantised,
         .block = traits.blck_size,
         .block_bytes = static_cast<int64_t>(traits.type_size),
         .dequantise = traits.to_float,
         .quantise = ggml_quantize_requires_imatrix(static_cast<ggml_type>(id)) ? nullptr : traits.from_float_ref});
  }
  return list;
}

}  // namespace

const Type* find_type(std::string_view name) {
  using namespace types;
  for (const Type* type : std::array{&f32, &f16, &bf16, &f64, &i8, &i16, &i32, &i64}) {
    if (type->name == name) return type;
  }
  static const std::vector<Type> quantised_types = list_quantised_types();
  const auto found = std::ranges::find(quantised_types, name, &Type::name);
  return found == quantised_types.end() ? nullptr : &*found;
}

}  // namespace opdiff
