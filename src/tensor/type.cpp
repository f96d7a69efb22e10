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

constexpr Type integer_type(std::string_view name, int bits, bool is_unsigned) {
  return {.name = name,
          .kind = integer,
          .block_bytes = (bits + 7) / 8,
          .narrow_bits = bits % 8,
          .is_unsigned = is_unsigned};
}
const Type u8 = integer_type("u8", 8, true);
const Type u16 = integer_type("u16", 16, true);
const Type u32 = integer_type("u32", 32, true);
const Type u64 = integer_type("u64", 64, true);
const Type boolean = integer_type("bool", 8, true);
const Type i4 = integer_type("i4", 4, false);
const Type u4 = integer_type("u4", 4, true);
const Type i2 = integer_type("i2", 2, false);
const Type u2 = integer_type("u2", 2, true);
const Type f8e4m3{"f8e4m3", real, 1, 1, 0x1p-4, 0x1p-6, 448};
const Type f8e4m3fnuz{"f8e4m3fnuz", real, 1, 1, 0x1p-4, 0x1p-7, 240};
const Type f8e5m2{"f8e5m2", real, 1, 1, 0x1p-3, 0x1p-14, 57344};
const Type f8e5m2fnuz{"f8e5m2fnuz", real, 1, 1, 0x1p-3, 0x1p-15, 57344};
const Type f8e8m0{"f8e8m0", real, 1, 1, 0x1p-1, 0x1p-127, 0x1p127};
const Type f4e2m1{"f4e2m1", real, 1, 1, 0x1p-2, 1, 6, nullptr, nullptr, 4};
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
  for (const Type* type :
       std::array{&f32,     &f16, &bf16, &f64, &i8, &i16,    &i32,        &i64,    &u8,         &u16,    &u32,   &u64,
                  &boolean, &i4,  &u4,   &i2,  &u2, &f8e4m3, &f8e4m3fnuz, &f8e5m2, &f8e5m2fnuz, &f8e8m0, &f4e2m1}) {
    if (type->name == name) return type;
  }
  static const std::vector<Type> quantised_types = list_quantised_types();
  const auto found = std::ranges::find(quantised_types, name, &Type::name);
  return found == quantised_types.end() ? nullptr : &*found;
}

}  // namespace opdiff
