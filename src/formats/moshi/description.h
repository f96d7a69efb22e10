// The records of a moshi.cpp capture's NAME.json, as written.
#pragma once

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace opdiff::moshi {

// The cause alone. The reader adds the file's name.
struct Invalid : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Parameters {
  enum class Form { null, flag, word, number, list };

  Form form = Form::null;
  bool flag = false;
  std::string word;
  std::vector<double> numbers;
};

struct TensorRecord {
  std::string op;
  std::vector<std::string> sources;
  Parameters parameters;
  std::string type;
  std::vector<int64_t> shape;
  int64_t offset = 0;
  int64_t length = 0;  // 0 if there is no payload.
  std::string name;
  std::string group;
  std::string caller;
};

struct GroupRecord {
  std::string name;
  std::string parent;
  std::vector<std::string> tensors;
  std::vector<std::string> children;
};

constexpr std::string_view no_group = "0";

struct Description {
  std::map<std::string, TensorRecord> tensors;
  std::map<std::string, GroupRecord> groups;
  std::vector<std::string> roots;
  int64_t payload_bytes = 0;
};

// Checks the syntax only. Throws Invalid.
Description parse_description(std::string_view text);

}  // namespace opdiff::moshi
