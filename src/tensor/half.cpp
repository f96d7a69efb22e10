#include "tensor/half.h"

#include "base/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/half.cpp"
#include <hwy/foreach_target.h>  // Must precede highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace opdiff::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Highway's emulated float16 promotion turns infinities and NaNs into numbers from 65536 on.
template <typename D, typename Halves>
hn::Vec<D> promote(D d, Halves halves) {
  const auto wide = hn::PromoteTo(d, halves);
  if constexpr (!std::is_same_v<hn::TFromV<Halves>, hwy::float16_t>) return wide;
  return hn::IfThenElse(hn::Ge(hn::Abs(wide), hn::Set(d, 65536)), hn::Or(wide, hn::Inf(d)), wide);
}

template <typename Half>
void widen_as(const std::byte* bytes, std::span<float> values) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<Half, decltype(d)> dh;
  const auto* halves = reinterpret_cast<const Half*>(bytes);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= values.size(); i += hn::Lanes(d)) {
    hn::StoreU(promote(d, hn::LoadU(dh, halves + i)), d, values.data() + i);
  }
  const size_t rest = values.size() - i;
  hn::StoreN(promote(d, hn::LoadN(dh, halves + i, rest)), d, values.data() + i, rest);
}

template <typename Half>
void round_as(std::span<float> values) {
  const hn::ScalableTag<float> d;
  const hn::Rebind<Half, decltype(d)> dh;
  const auto largest = hn::Set(d, hwy::ConvertScalarTo<float>(hwy::HighestValue<Half>()));
  for (size_t i = 0; i < values.size(); i += hn::Lanes(d)) {
    const size_t rest = values.size() - i;
    const auto value = hn::LoadN(d, &values[i], rest);
    const auto rounded = hn::PromoteTo(d, hn::DemoteTo(dh, value));
    hn::StoreN(hn::IfThenElse(hn::Le(hn::Abs(value), largest), rounded, value), d, &values[i], rest);
  }
}

void widen(bool is_f16, const std::byte* halves, std::span<float> values) {
  is_f16 ? widen_as<hwy::float16_t>(halves, values) : widen_as<hwy::bfloat16_t>(halves, values);
}

void round_halves(bool is_f16, std::span<float> values) {
  is_f16 ? round_as<hwy::float16_t>(values) : round_as<hwy::bfloat16_t>(values);
}

}  // namespace opdiff::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdiff {

HWY_EXPORT(widen);
HWY_EXPORT(round_halves);

void widen_halves(const Type& type, const std::byte* halves, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(widen)(&type == &types::f16, halves, values);
}

void round_to_half(const Type& type, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(round_halves)(&type == &types::f16, values);
}

}  // namespace opdiff
#endif
