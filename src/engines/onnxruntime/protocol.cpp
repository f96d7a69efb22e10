#include "engines/onnxruntime/protocol.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace opdiff::ort {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Settings, library, provider_options, level, threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Open, settings, provider)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Opened, version, providers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Slot, name, kind, type, shape, offset, bytes, items)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Run, model_path, model_bytes, level, disabled_passes, lists_passes, save_as, inputs,
                                   outputs, used_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Ran, failure, message, outputs, passes, fell_back)

std::string short_provider_name(std::string name) {
  name.resize(std::min(name.size(), name.rfind("ExecutionProvider")));
  return lower_case(name);
}

template <typename Message>
std::string encode(const Message& message) {
  std::string bytes;
  nlohmann::json::to_cbor(message, bytes);
  return bytes;
}

template <typename Message>
Message decode(const std::string& bytes) {
  return nlohmann::json::from_cbor(bytes).get<Message>();
}

template std::string encode(const Open&);
template std::string encode(const Opened&);
template std::string encode(const Run&);
template std::string encode(const Ran&);
template Open decode(const std::string&);
template Opened decode(const std::string&);
template Run decode(const std::string&);
template Ran decode(const std::string&);

}  // namespace opdiff::ort
