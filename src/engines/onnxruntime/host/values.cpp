#include "engines/onnxruntime/host/values.h"

#include <algorithm>
#include <array>

namespace opdiff::ort {
namespace {

OrtAllocator* allocator() { return ask<OrtAllocator*>(api().GetAllocatorWithDefaultOptions); }

// The C API gives a tensor's size in bytes only from 1.22 on.
int64_t bits_of(int32_t type) {
  constexpr std::array bits{0,  32,  8,  8, 16, 16, 32, 64, 0, 8, 16, 64, 32, 64,
                            64, 128, 16, 8, 8,  8,  8,  4,  4, 4, 8,  2,  2};
  if (type >= std::ssize(bits) || bits[type] == 0) throw Failed("a result holds strings, or is of an unknown type");
  return bits[type];
}

void place_tensor(OrtValue* value, const Mapping& memory, int64_t& used_bytes, Slot& slot) {
  const OrtApi& c = api();
  const auto info = make(c.ReleaseTensorTypeAndShapeInfo, c.GetTensorTypeAndShape, value);
  slot.type = ask<ONNXTensorElementDataType>(c.GetTensorElementType, info.get());
  slot.shape.resize(ask<size_t>(c.GetDimensionsCount, info.get()));
  check(c.GetDimensions(info.get(), slot.shape.data(), slot.shape.size()));
  const auto count = ask<size_t>(c.GetTensorShapeElementCount, info.get());
  slot.offset = aligned(used_bytes);
  slot.bytes = (static_cast<int64_t>(count) * bits_of(slot.type) + 7) / 8;
  used_bytes = slot.offset + slot.bytes;
  std::copy_n(static_cast<const std::byte*>(ask<void*>(c.GetTensorMutableData, value)), slot.bytes,
              memory.range(slot.offset, slot.bytes).data());
}

}  // namespace

ValueList::ValueList(const std::vector<Slot>& slots, const Mapping& shared_memory) {
  for (const Slot& slot : slots) {
    if (slot.kind == Slot::Kind::absent) continue;
    names.push_back(slot.name.c_str());
    values.push_back(view(slot, shared_memory));
  }
}

const OrtValue* ValueList::view(const Slot& slot, const Mapping& shared_memory) {
  const OrtApi& c = api();
  const auto keep = [&](auto function, auto... arguments) {
    return owned_.emplace_back(make(c.ReleaseValue, function, arguments...)).get();
  };
  if (slot.kind == Slot::Kind::sequence) {
    if (slot.items.empty()) throw Failed("ONNX Runtime's C API cannot pass an empty sequence");
    std::vector<const OrtValue*> items;
    items.reserve(slot.items.size());
    for (const Slot& item : slot.items) items.push_back(view(item, shared_memory));
    return keep(c.CreateValue, items.data(), items.size(), ONNX_TYPE_SEQUENCE);
  }
  const auto type = static_cast<ONNXTensorElementDataType>(slot.type);
  const auto cpu = make(c.ReleaseMemoryInfo, c.CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
  return keep(c.CreateTensorWithDataAsOrtValue, cpu.get(), shared_memory.range(slot.offset, slot.bytes).data(),
              slot.bytes, slot.shape.data(), slot.shape.size(), type);
}

Slot place(OrtValue* value, const Mapping& shared_memory, int64_t& used_bytes) {
  const OrtApi& c = api();
  Slot slot;
  if (value == nullptr || ask<int>(c.HasValue, value) == 0) return slot;
  const auto kind = ask<ONNXType>(c.GetValueType, value);
  if (kind == ONNX_TYPE_TENSOR) {
    slot.kind = Slot::Kind::tensor;
    place_tensor(value, shared_memory, used_bytes, slot);
  } else if (kind == ONNX_TYPE_SEQUENCE) {
    slot.kind = Slot::Kind::sequence;
    for (int i = 0; i < static_cast<int>(ask<size_t>(c.GetValueCount, value)); ++i) {
      slot.items.push_back(
          place(make(c.ReleaseValue, c.GetValue, value, i, allocator()).get(), shared_memory, used_bytes));
    }
  } else {
    throw Failed("a result is a map or a sparse tensor");
  }
  return slot;
}

}  // namespace opdiff::ort
