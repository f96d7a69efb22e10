#include "diagnose/onnx/samples.h"

#include <cstring>
#include <filesystem>
#include <format>

#include "base/error.h"
#include "base/text.h"
#include "diagnose/onnx/input_shapes.h"
#include "diagnose/onnx/op_kinds.h"
#include "diagnose/onnx/random_input.h"
#include "formats/npy.h"
#include "formats/onnx/files.h"
#include "formats/text_tensor.h"

namespace opdiff::onnx {
namespace {

namespace fs = std::filesystem;

std::string extension_of(const fs::path& path) { return lower_case(path.extension()); }

bool is_text(const fs::path& path) { return is_one_of(extension_of(path), {".txt", ".csv", ".tsv"}); }

bool is_tensor_file(const fs::path& path) { return is_text(path) || is_one_of(extension_of(path), {".npy", ".pb"}); }

// In the order of their numbers: set_2 before set_10.
std::vector<std::string> entries_of(const std::string& folder) {
  std::vector<std::string> entries;
  std::error_code error;
  for (const fs::path& entry : fs::directory_iterator(folder, error)) {
    if (!entry.filename().string().starts_with('.')) entries.push_back(entry);
  }
  if (error) throw Error(folder + ": " + error.message());
  std::ranges::sort(entries, [](const auto& a, const auto& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return entries;
}

// Of a file such as input_2.pb.
std::optional<size_t> input_number(const fs::path& path) {
  const std::string stem = path.stem();
  const std::string digits = stem.starts_with("input_") && extension_of(path) == ".pb" ? stem.substr(6) : "";
  const bool is_number =
      !digits.empty() && digits.size() < 9 && !std::ranges::any_of(digits, [](char c) { return c < '0' || c > '9'; });
  return is_number ? std::optional(std::stoul(digits)) : std::nullopt;
}

bool names_an_input(const Graph& graph, const fs::path& path) {
  return is_tensor_file(path) &&
         (input_number(path) || std::ranges::contains(graph.inputs, path.stem().string(), &Declared::name));
}

std::vector<std::string> sample_paths(const Graph& graph, const std::string& path) {
  if (!fs::is_directory(path)) return {path};
  std::vector<std::string> entries = entries_of(path);
  if (std::ranges::any_of(entries, [&](const std::string& entry) { return names_an_input(graph, entry); }))
    return {path};
  const auto is_set = [](const fs::path& entry) { return entry.filename().string().starts_with("test_data_set_"); };
  const bool has_sets = std::ranges::any_of(entries, is_set);
  std::erase_if(entries, [&](const std::string& entry) {
    return has_sets ? !is_set(entry)
                    : !fs::is_directory(entry) && !is_tensor_file(entry) && extension_of(entry) != ".npz";
  });
  if (entries.empty()) throw Error(path + ": holds no .npz, .npy, .pb or text file, and no folder of them");
  return entries;
}

// Splits NAME=FILE. Either may hold an equals sign.
std::pair<std::string, std::string> name_and_file(const std::string& option) {
  size_t equals = option.find('=');
  for (size_t later = equals; later != std::string::npos; later = option.find('=', later + 1)) {
    if (std::error_code absent; !fs::exists(option.substr(equals + 1), absent)) equals = later;
  }
  if (equals == std::string::npos)
    throw Error("--input " + option + ": write NAME=FILE, or use --inputs for a whole sample");
  return {option.substr(0, equals), option.substr(equals + 1)};
}

// Gathers the values of one sample.
class SampleReader {
 public:
  SampleReader(const Graph& graph, const Job& job)
      : graph_(graph), required_(required_inputs(graph)), shapes_(graph, job.shapes) {}

  void add_sample(const std::string& path) {
    if (fs::is_directory(path)) {
      for (const std::string& entry : entries_of(path)) {
        if (names_an_input(graph_, entry)) add_entry(entry);
      }
    } else if (extension_of(path) == ".npz") {
      const auto arrays = read_npz(path);
      const bool is_unnamed = arrays.size() == 1 && arrays[0].first == "arr_0" && required_.size() == 1;
      for (const auto& [name, value] : arrays)
        add(is_unnamed ? required_[0] : input_named(graph_, name, path), value, path);
    } else if (required_.size() == 1) {
      add_file(required_[0], path);
    } else {
      throw Error(std::format("{}: is not an .npz or a folder, and the model has {}; use --input NAME=FILE", path,
                              counted(std::ssize(required_), "input")));
    }
  }

  void add_file(const Declared& input, const std::string& path) {
    const std::string extension = extension_of(path);
    if (extension == ".npy") return add(input, read_npy(path), path);
    if (extension == ".pb") return add(input, read_value(path, input), path);
    if (extension == ".npz") {
      const auto arrays = read_npz(path);
      const auto array = arrays.size() == 1
                             ? arrays.begin()
                             : std::ranges::find(arrays, input.name, &std::pair<std::string, Value>::first);
      if (array == arrays.end()) throw Error(std::format("{}: has no array \"{}\"", path, input.name));
      return add(input, array->second, path);
    }
    const Value numbers = read_text_tensor(path, type_of(input));
    add(input, numbers.reshaped(shapes_.arrange(input, numbers.shape, path)), path);
  }

  // Returns the inputs that it had to make up.
  std::vector<std::string> add_random(uint32_t seed) {
    std::map<std::string, Shape> shapes;
    for (const auto& [name, value] : values) shapes[name] = value.shape;
    const std::vector<Declared> open = missing();
    for (const Declared& input : open) shapes[input.name] = shapes_.choose(input);
    std::vector<std::string> made;
    for (const Declared& input : open) {
      type_of(input);
      Value& value = values[input.name] = random_input(graph_, input, shapes, seed);
      value.is_optional = input.is_optional;
      made.push_back(input.name + " " + opdiff::describe(value));
    }
    return made;
  }

  std::vector<Declared> missing() const {
    std::vector<Declared> inputs = required_;
    std::erase_if(inputs, [&](const Declared& input) { return values.contains(input.name); });
    return inputs;
  }

  NamedValues values;

 private:
  static const Type& type_of(const Declared& input) {
    if (input.type == nullptr) throw Error("the input " + describe(input) + " is of a type that opdiff lacks");
    return *input.type;
  }

  // A numbered file goes by the name in it, or else by its number.
  void add_entry(const std::string& path) {
    const std::optional<size_t> number = input_number(path);
    if (!number) return add_file(input_named(graph_, fs::path(path).stem().string(), path), path);
    std::string name;
    const bool is_listed = *number < required_.size();
    const Value value = read_value(path, is_listed ? required_[*number] : Declared(), &name);
    add(name.empty() && is_listed ? required_[*number] : input_named(graph_, name, path), value, path);
  }

  void add(const Declared& input, const Value& value, const std::string& source) {
    if (value && (value.type != &type_of(input) || value.is_sequence != input.is_sequence))
      throw Error(
          std::format("{}: {} is not of the type of the input {}", source, opdiff::describe(value), describe(input)));
    if (value.is_tensor()) shapes_.settle(input, value.shape, source);
    const auto [place, is_new] = values.emplace(input.name, value);
    if (!is_new) throw Error(std::format("{}: the input \"{}\" is given twice", source, input.name));
    place->second.is_optional = input.is_optional;
  }

  const Graph& graph_;
  std::vector<Declared> required_;
  InputShapes shapes_;
};

NamedValues read_sample(const Graph& graph, const Job& job, const std::string& path,
                        std::vector<std::string>& random) try {
  SampleReader reader(graph, job);
  if (!path.empty()) reader.add_sample(path);
  for (const std::string& option : job.inputs) {
    const auto [name, file] = name_and_file(option);
    reader.add_file(input_named(graph, name, "--input " + option), file);
  }
  if (!path.empty() && !reader.missing().empty())
    throw Error(path + ": has nothing for the input " + describe(reader.missing().front()));
  random = reader.add_random(job.seed);
  return std::move(reader.values);
} catch (const std::length_error& error) {
  throw Error(std::string("an input is too large: ") + error.what());
}

}  // namespace

Samples::Samples(const Graph& graph, Job job)
    : graph_(graph), job_(std::move(job)), paths_(sample_paths(graph, job_.samples)) {
  std::vector<std::string> random;
  for (const std::string& path : paths_) read_sample(graph_, job_, path, random);
  if (!random.empty()) description_ = std::format("random inputs of seed {}: {}", job_.seed, joined(random, ", "));
  if (size() > 1) description_ = std::format("{} samples", size());
}

NamedValues Samples::read(int index) const {
  std::vector<std::string> random;
  return read_sample(graph_, job_, paths_[index], random);
}

std::vector<std::string> input_files(const Job& job) {
  std::vector<std::string> files{job.samples, job.runtime.library};
  for (const std::string& option : job.inputs) files.push_back(name_and_file(option).second);
  std::error_code no_folder;
  for (const fs::path& entry : fs::recursive_directory_iterator(job.samples, no_folder)) {
    if (is_tensor_file(entry) || extension_of(entry) == ".npz") files.push_back(entry);
  }
  return files;
}

}  // namespace opdiff::onnx
