#pragma once

#include <map>
#include <optional>

#include "base/descriptor.h"
#include "base/mapping.h"
#include "formats/trace_layout.h"
#include "tensor/tensor.h"

namespace opdiff {

// Keeps tensors' bytes past their event, in a temporary file, unless they already lie in a file.
class Spill {
 public:
  struct Kept {
    const std::byte* in_file = nullptr;
    int64_t offset = 0;
  };

  void add_files(const std::vector<Mapping>& files) { files_.append_range(files); }
  // Throws Error if the disk is full.
  Kept keep(const Tensor& tensor);
  // Ends the keeping, and returns what keeps the bytes valid.
  std::shared_ptr<const void> close();
  const std::byte* bytes(const Kept& kept) const;

 private:
  std::vector<Mapping> files_;
  Descriptor file_;
  std::string folder_;
  int64_t size_ = 0;
  std::map<trace::ContentHash, int64_t> offsets_;
};

}  // namespace opdiff
