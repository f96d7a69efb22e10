#include "diagnose/onnx/backend.h"

#include "base/error.h"
#include "base/text.h"
#include "reference/onnx/interpreter.h"

namespace opdiff::onnx {
namespace {

Device builtin_device() { return {"builtin", "cpu", "opdiff's own ONNX interpreter"}; }

// ONNX Runtime's C API does not tell that of an empty sequence.
const Type* item_type(const Call& call) {
  const auto* number = call.node.find<int64_t>("dtype");
  const Type* type = number != nullptr ? type_of_number(*number) : call.inputs.empty() ? nullptr : call.inputs[0].type;
  return type != nullptr ? type : &types::f32;
}

// Without its own names, a node is the same model in every layer, and the engine keeps its session.
Call anonymous(const Call& call) {
  Call copy{call.node, call.inputs};
  copy.node.name.clear();
  for (const auto& [letter, names] : {std::pair{"i", &copy.node.inputs}, {"o", &copy.node.outputs}}) {
    for (size_t i = 0; i < names->size(); ++i) {
      if (!(*names)[i].empty()) (*names)[i] = letter + std::to_string(i);
    }
  }
  return copy;
}

}  // namespace

bool is_onnx_device(const std::string& name) {
  return lower_case(name) == builtin_device().name || lower_case(name).starts_with(ort::device_prefix);
}

std::vector<Device> list_devices(const ort::Settings& settings) {
  std::vector<Device> devices = ort::Engine(settings, "", std::chrono::minutes(2)).devices();
  devices.push_back(builtin_device());
  return devices;
}

Backend::Backend(const std::string& device, const ort::Settings& settings, std::chrono::milliseconds timeout) {
  const std::string name = lower_case(device);
  if (!is_onnx_device(name) || name == ort::device_prefix)
    throw Error("\"" + device +
                "\" is no device for ONNX; use builtin, ort:cpu, or another that `opdiff devices` lists");
  if (name.starts_with(ort::device_prefix)) engine_.emplace(settings, name.substr(ort::device_prefix.size()), timeout);
  info_.device = engine_ ? engine_->device() : builtin_device();
  info_.library = engine_ ? engine_->library() : "opdiff";
}

ort::Outcome Backend::run_alone(const Call& call) {
  if (!engine_) {
    try {
      return {.outputs = compute(call)};
    } catch (const NoReference& error) {
      return {ort::Failure::load, error.what()};
    }
  }
  const Call nameless = anonymous(call);
  ort::Outcome outcome = run_together(piece_of({&nameless, 1}), {ort::Level::none});
  const std::vector<std::string>& names = call.node.outputs;
  for (size_t i = 0; i < names.size() && outcome.failure == ort::Failure::none; ++i) {
    if (names[i].empty()) outcome.outputs.emplace(outcome.outputs.begin() + static_cast<int64_t>(i));
    if (Value& output = outcome.outputs[i]; output.is_sequence && output.items.empty()) output.type = item_type(call);
  }
  return outcome;
}

NodeRunner Backend::one_by_one() {
  return [this](const Call& call) {
    ort::Outcome outcome = run_alone(call);
    if (outcome.failure != ort::Failure::none) throw NoReference(call.node.op + " fails alone: " + outcome.message);
    return std::move(outcome.outputs);
  };
}

ort::Outcome Backend::run_together(const Piece& piece, const ort::Tuning& tuning) {
  return engine_->run(*piece.model, piece.path, piece.inputs, tuning);
}

}  // namespace opdiff::onnx
