#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/mapping.h"
#include "tensor/type.h"

namespace opdiff {

// One GGUF file's tensors, mapped.
struct GgufFile {
  struct Entry {
    const Type* type;
    int64_t offset;  // From the start of the file.
    int64_t size;
  };

  // Throws Error if the file is missing, of another format, damaged or cut short.
  explicit GgufFile(std::string file_path);

  std::string path;
  Mapping mapping;
  std::unordered_map<std::string, Entry> tensors;
};

// The files of a model, in order: `path`, or all the parts if its name ends like "-00002-of-00003.gguf".
std::vector<std::string> model_files(const std::string& path);

}  // namespace opdiff
