// Slots as OrtValues, and back. Both ways throw Failed for a value that the C API cannot carry.
#pragma once

#include "base/mapping.h"
#include "engines/onnxruntime/host/library.h"
#include "engines/onnxruntime/protocol.h"

namespace opdiff::ort {

// Views of slots, as the C API takes lists of them. The slots must outlive it.
class ValueList {
 public:
  ValueList(const std::vector<Slot>& slots, const Mapping& shared_memory);

  std::vector<const char*> names;
  std::vector<const OrtValue*> values;

 private:
  const OrtValue* view(const Slot& slot, const Mapping& shared_memory);

  std::vector<Owned<OrtValue>> owned_;
};

// Copies the value's bytes to `used_bytes` or soon after, and moves that on.
Slot place(OrtValue* value, const Mapping& shared_memory, int64_t& used_bytes);

}  // namespace opdiff::ort
