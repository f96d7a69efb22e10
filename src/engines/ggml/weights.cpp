#include "engines/ggml/weights.h"

#include <ggml-backend.h>

#include <utility>

#include "engines/ggml/node.h"

namespace opdiff {

std::string_view original_name(const ggml_tensor& tensor) {
  const std::string_view name = tensor.name;
  const size_t first = name.find('#');
  const size_t last = name.rfind('#');
  return first == last ? name : name.substr(first + 1, last - first - 1);
}

std::optional<records::Placed> place_in_files(const ggml_tensor& tensor, const std::vector<GgufFile>& files) {
  const ggml_tensor& owner = tensor.view_src != nullptr ? *tensor.view_src : tensor;
  if (owner.op != GGML_OP_NONE) return std::nullopt;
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
  const Tensor view = view_of(tensor, nullptr);
  const ggml_tensor& owner = tensor.view_src != nullptr ? *tensor.view_src : tensor;
  Home home{.storage = reinterpret_cast<intptr_t>(&owner), .is_leaf = owner.op == GGML_OP_NONE};
  if (owner.buffer != nullptr && tensor.data != nullptr) {
    home.buffer = reinterpret_cast<intptr_t>(owner.buffer);
    home.address = static_cast<char*>(tensor.data) - static_cast<char*>(ggml_backend_buffer_get_base(owner.buffer));
  }
  return {std::string(view.type->name), view.shape, view.strides, file, offset, home};
}

}  // namespace opdiff
