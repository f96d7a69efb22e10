#include "engines/ggml/weights.h"

#include <ggml-backend.h>

#include <algorithm>
#include <utility>

#include "engines/ggml/node.h"

namespace opdiff {

std::string_view original_name(const ggml_tensor& tensor) {
  const std::string_view name = ggml_get_name(&tensor);
  const size_t first = name.find('#');
  const size_t last = name.rfind('#');
  return first == last ? name : name.substr(first + 1, last - first - 1);
}

std::optional<records::Placed> place_in_files(const ggml_tensor& tensor, const std::vector<GgufFile>& files) {
  const ggml_tensor& owner = owner_of(tensor);
  if (!has_op(owner, "NONE")) return std::nullopt;
  const std::string name(original_name(owner));
  for (int file = 0; file < std::ssize(files); ++file) {
    const auto found = files[file].tensors.find(name);
    if (found == files[file].tensors.end()) continue;
    const GgufFile::Entry& entry = found->second;
    if (entry.type->name != ggml_type_name(owner.type) || std::cmp_not_equal(entry.size, ggml_nbytes(&owner))) continue;
    return placed_at(tensor, file, entry.offset + static_cast<int64_t>(tensor.view_offs));
  }
  return std::nullopt;
}

records::Placed placed_at(const ggml_tensor& tensor, int file, int64_t offset) {
  const ggml_tensor& owner = owner_of(tensor);
  const ggml_tensor* origin = &tensor;
  while (is_view(*origin) && origin->src[0] != nullptr) origin = origin->src[0];
  Home home{.storage = reinterpret_cast<intptr_t>(&owner),
            .is_leaf = has_op(owner, "NONE"),
            .is_unlinked = has_op(*origin, "NONE"),
            .node = reinterpret_cast<intptr_t>(&tensor)};
  if (owner.buffer != nullptr && tensor.data != nullptr) {
    home.buffer = reinterpret_cast<intptr_t>(owner.buffer);
    home.address = static_cast<char*>(tensor.data) - static_cast<char*>(ggml_backend_buffer_get_base(owner.buffer));
  } else if (tensor.data != nullptr) {
    constexpr int64_t process_memory = 1;  // A context's own tensors lie in no buffer, and may still overlap.
    home.buffer = process_memory;
    home.address = reinterpret_cast<intptr_t>(tensor.data);
  }
  if (home.buffer != 0) home.phase = static_cast<int>((home.address - tensor.view_offs) % kept_alignment);
  records::Placed placed{.type = ggml_type_name(tensor.type), .file = file, .offset = offset, .home = home};
  std::ranges::copy(tensor.ne, placed.shape.begin());
  std::ranges::copy(tensor.nb, placed.strides.begin());
  return placed;
}

}  // namespace opdiff
