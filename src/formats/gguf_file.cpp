#include "formats/gguf_file.h"

#include <ggml-cpp.h>

#include <algorithm>
#include <charconv>
#include <format>

#include "base/error.h"
#include "formats/ggml_log.h"

namespace opdiff {

GgufFile::GgufFile(std::string file_path) : path(std::move(file_path)), mapping(Mapping::of_file(path)) {
  const std::string_view content(reinterpret_cast<const char*>(mapping.bytes().data()), mapping.bytes().size());
  if (content.empty()) throw Error(path + ": is empty");
  if (!content.starts_with(GGUF_MAGIC)) throw Error(path + ": is not a GGUF file: it does not start with \"GGUF\"");

  take_ggml_error();
  const gguf_context_ptr header(gguf_init_from_file(path.c_str(), {.no_alloc = true}));
  if (!header) throw Error(path + ": its GGUF header is truncated or damaged: " + take_ggml_error());

  uint64_t end = 0;
  for (int64_t i = 0; i < gguf_get_n_tensors(header.get()); ++i) {
    const Entry entry{
        find_type(ggml_type_name(gguf_get_tensor_type(header.get(), i))),
        static_cast<int64_t>(gguf_get_data_offset(header.get()) + gguf_get_tensor_offset(header.get(), i)),
        static_cast<int64_t>(gguf_get_tensor_size(header.get(), i))};
    tensors.emplace(gguf_get_tensor_name(header.get(), i), entry);
    end = std::max(end, static_cast<uint64_t>(entry.offset) + entry.size);
  }
  if (end > content.size()) {
    throw Error(std::format("{}: is truncated: it has {} bytes, and its tensors need {}", path, content.size(), end));
  }
}

std::vector<std::string> model_files(const std::string& path) {
  constexpr size_t ending = std::string_view("-00001-of-00002.gguf").size();
  const std::string stem = path.substr(0, path.size() - std::min(ending, path.size()));
  int count = 0;
  if (path.size() >= ending) std::from_chars(&path[path.size() - 10], &path[path.size() - 5], count);
  std::vector<std::string> parts;
  for (int part = 1; part <= count; ++part) parts.push_back(std::format("{}-{:05}-of-{:05}.gguf", stem, part, count));
  return std::ranges::contains(parts, path) ? parts : std::vector{path};
}

}  // namespace opdiff
