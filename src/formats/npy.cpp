#include "formats/npy.h"

#include <zip.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <format>
#include <map>
#include <ranges>

#include "base/error.h"
#include "base/mapping.h"
#include "tensor/arrange.h"

namespace opdiff {
namespace {

using Bytes = std::span<const std::byte>;

std::string_view text_of(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

// Removes the header, a Python dictionary, from `bytes`, and returns it without spaces.
std::string take_header(Bytes& bytes) {
  constexpr std::string_view magic = "\x93NUMPY";
  if (!text_of(bytes).starts_with(magic) || bytes.size() < 12) throw std::length_error("is not an .npy file");
  const size_t width = bytes[magic.size()] == std::byte{1} ? 2 : 4;
  size_t length = 0;
  std::memcpy(&length, &bytes[8], width);
  bytes = bytes.subspan(8 + width);
  if (length > bytes.size()) throw std::length_error("is cut short in its header");
  std::string header(text_of(bytes.first(length)));
  bytes = bytes.subspan(length);
  std::erase(header, ' ');
  std::ranges::replace(header, '"', '\'');
  return header;
}

std::string_view between(std::string_view header, std::string_view start, char end) {
  const size_t at = header.find(start);
  if (at == std::string_view::npos) throw std::length_error("has a damaged header, or holds records, not numbers");
  header.remove_prefix(at + start.size());
  return header.substr(0, header.find(end));
}

const Type& type_of(std::string_view code) {
  using namespace types;
  static const std::map<std::string_view, const Type*> known{
      {"f2", &f16}, {"f4", &f32}, {"f8", &f64}, {"i1", &i8},  {"i2", &i16}, {"i4", &i32},
      {"i8", &i64}, {"u1", &u8},  {"u2", &u16}, {"u4", &u32}, {"u8", &u64}, {"b1", &boolean}};
  const auto found = known.find(code.substr(std::min(code.find_first_not_of("<>|="), code.size())));
  if (found != known.end()) return *found->second;
  throw std::length_error(code.contains('O') ? "holds pickled objects; save arrays of numbers"
                                             : std::format("has the type '{}', which opdiff does not read", code));
}

Shape shape_of(std::string_view list) {
  Shape shape;
  for (const auto part : std::views::split(list, ',')) {
    if (!part.empty() &&
        std::from_chars(part.data(), part.data() + part.size(), shape.emplace_back()).ec != std::errc())
      throw std::length_error("has a damaged shape in its header");
  }
  return shape;
}

Value parse(Bytes bytes) {
  const std::string header = take_header(bytes);
  const std::string_view code = between(header, "'descr':'", '\'');
  const Type& type = type_of(code);
  Shape shape = shape_of(between(header, "'shape':(", ')'));
  const bool is_fortran = between(header, "'fortran_order':", ',').starts_with("True");
  if (const int64_t needed = count_of(shape) * type.block_bytes; needed != std::ssize(bytes)) {
    throw std::length_error(
        std::format("has {} bytes of data, and {}{} takes {}", bytes.size(), type.name, describe(shape), needed));
  }
  if (is_fortran) std::ranges::reverse(shape);
  Value value = Value::copy_of(type, shape, bytes.data());
  if (code.starts_with('>')) {
    for (const auto element : std::span(value.mutable_data(), bytes.size()) | std::views::chunk(type.block_bytes))
      std::ranges::reverse(element);
  }
  if (!is_fortran) return value;
  return transposed(value, std::views::iota(0, value.rank()) | std::views::reverse | std::ranges::to<Shape>());
}

// The size in a damaged archive's directory may be anything, so this grows with what is really there.
std::vector<std::byte> read_entry(zip_t* archive, uint64_t index, const std::string& name) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(archive, index, 0), zip_fclose);
  if (!file) throw Error(name + ": " + zip_strerror(archive));
  constexpr int64_t step = 1 << 20;
  std::vector<std::byte> bytes;
  for (int64_t got = 1; got > 0;) {
    const int64_t size = std::ssize(bytes);
    bytes.resize(size + step);
    got = zip_fread(file.get(), &bytes[size], step);
    if (got < 0) throw Error(name + ": " + zip_file_strerror(file.get()));
    bytes.resize(size + got);
  }
  return bytes;
}

}  // namespace

Value parse_npy(Bytes bytes, const std::string& name) try {
  return parse(bytes);
} catch (const std::length_error& error) {
  throw Error(name + ": " + error.what());
}

Value read_npy(const std::string& path) { return parse_npy(Mapping::of_file(path).bytes(), path); }

std::vector<std::pair<std::string, Value>> read_npz(const std::string& path) {
  Mapping::of_file(path);  // It says why a file cannot be read.
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr),
                                                               zip_discard);
  if (!archive) throw Error(path + ": is cut short, damaged, or not an .npz file");
  std::vector<std::pair<std::string, Value>> arrays;
  for (int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* entry = zip_get_name(archive.get(), index, 0);
    if (entry == nullptr) throw Error(path + ": " + zip_strerror(archive.get()));
    std::string name = entry;
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    const std::string label = std::format("{}, array \"{}\"", path, name);
    arrays.emplace_back(name, parse_npy(read_entry(archive.get(), index, label), label));
  }
  return arrays;
}

}  // namespace opdiff
