#include "engines/onnxruntime/engine.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"
#include "base/scratch_folder.h"
#include "engines/engine_process.h"
#include "engines/onnxruntime/protocol.h"
#include "formats/onnx/files.h"

namespace opdiff::ort {
namespace {

// A larger model goes through a file, which spares three copies of it in memory, and protobuf's limit.
constexpr int64_t most_inline_bytes = int64_t{256} << 20;
// Shared memory beyond this is given back after each run.
constexpr int64_t kept_memory_bytes = int64_t{32} << 20;

// From here on, the C API's numbers are not TensorProto's, and they change between its versions.
int portable(int type_number) {
  constexpr int first_unportable = 24;
  if (type_number >= first_unportable) throw std::length_error("ONNX Runtime's C API has no fixed number for its type");
  return type_number;
}

Slot place(const Value& value, const Mapping& memory, int64_t& used_bytes) {
  if (!value) return {};
  Slot slot{.kind = value.is_sequence ? Slot::Kind::sequence : Slot::Kind::tensor,
            .type = portable(onnx::number_of_type(*value.type)),
            .shape = value.shape};
  for (const Value& item : value.items) slot.items.push_back(place(item, memory, used_bytes));
  const std::vector<std::byte> packed = value.type->bits() < 8 ? pack(value) : std::vector<std::byte>();
  const std::span<const std::byte> bytes = packed.empty() ? value.bytes() : packed;
  slot.offset = aligned(used_bytes);
  slot.bytes = std::ssize(bytes);
  std::ranges::copy(bytes, memory.range(slot.offset, slot.bytes).data());
  used_bytes = slot.offset + slot.bytes;
  return slot;
}

Value fetch(const Slot& slot, const Mapping& memory, int64_t& used_bytes) {
  if (slot.kind == Slot::Kind::absent) return {};
  if (slot.kind == Slot::Kind::sequence) {
    Value sequence = Value::sequence(types::f32, {});
    for (const Slot& item : slot.items)
      sequence.type = sequence.items.emplace_back(fetch(item, memory, used_bytes)).type;
    return sequence;
  }
  const Type* type = onnx::type_of_number(portable(slot.type));
  if (type == nullptr) throw std::length_error("a result is of a type that opdiff lacks");
  used_bytes = std::max(used_bytes, slot.offset + slot.bytes);
  return unpack(*type, slot.shape, memory.range(slot.offset, packed_size(*type, count_of(slot.shape))).data());
}

int64_t weight_bytes(const onnx::Model& model) {
  int64_t total = 0;
  for (const auto& [name, value] : model.graph.initialisers) total += std::ssize(value.bytes());
  return total;
}

template <typename Answer, typename Request>
Answer ask(EngineProcess& process, const Request& request) {
  process.send(records::Parcel{encode(request)});
  return decode<Answer>(std::get<records::Parcel>(process.receive()).bytes);
}

}  // namespace

Engine::Engine(Settings settings, std::string provider, std::chrono::milliseconds timeout)
    : settings_(std::move(settings)), provider_(std::move(provider)), timeout_(timeout) {
  start();
}

Engine::~Engine() = default;

void Engine::start() try {
  constexpr std::chrono::milliseconds time_to_start = std::chrono::seconds(30);
  process_ = std::make_unique<EngineProcess>("opdiff-ort-engine", provider_, std::max(timeout_, time_to_start));
  const auto opened = ask<Opened>(*process_, Open{settings_, provider_});
  process_->set_timeout(timeout_);
  library_ = "ONNX Runtime " + opened.version;
  devices_.clear();
  for (const std::string& provider : opened.providers) {
    const std::string name = short_provider_name(provider);
    devices_.push_back(
        {std::string(device_prefix) + name, name == "cpu" ? "cpu" : "provider", provider + " of " + library_});
  }
} catch (const Stopped& stop) {
  throw Error(std::string("ONNX Runtime stopped while it was loaded: ") + stop.what());
}

const Device& Engine::device() const {
  return *std::ranges::find(devices_, std::string(device_prefix) + provider_, &Device::name);
}

Outcome Engine::send(Run request, const onnx::Model& model, const onnx::NamedValues& inputs) {
  if (!process_) start();
  const Mapping& memory = process_->shared_memory();
  std::optional<ScratchFolder> folder;
  if (request.model_path.empty() && weight_bytes(model) > most_inline_bytes) {
    onnx::write_model(model, request.model_path = folder.emplace().file("model.onnx"));
  } else if (request.model_path.empty()) {
    const std::string bytes = onnx::serialise(model);
    request.used_bytes = request.model_bytes = std::ssize(bytes);
    std::ranges::copy(std::as_bytes(std::span(bytes)), memory.range(0, request.model_bytes).data());
  }
  for (const onnx::Declared& output : model.graph.outputs) request.outputs.push_back(output.name);
  try {
    for (const auto& [name, value] : inputs) {
      request.inputs.push_back(place(value, memory, request.used_bytes));
      request.inputs.back().name = name;
    }
    Ran ran = ask<Ran>(*process_, request);
    Outcome outcome{ran.failure, std::move(ran.message), {}, std::move(ran.passes), ran.fell_back};
    for (const Slot& slot : ran.outputs) outcome.outputs.push_back(fetch(slot, memory, request.used_bytes));
    if (request.used_bytes > kept_memory_bytes)
      madvise(&memory.bytes()[kept_memory_bytes], request.used_bytes - kept_memory_bytes, MADV_REMOVE);
    return outcome;
  } catch (const std::length_error& error) {
    return {Failure::transfer, error.what()};
  } catch (const Stopped& stop) {
    process_.reset();
    if (stop.cause == Stopped::Cause::killed) throw Error(library_ + " did not finish: " + stop.what());
    return {stop.cause == Stopped::Cause::hang ? Failure::hang : Failure::crash, stop.what()};
  }
}

Outcome Engine::run(const onnx::Model& model, const std::string& path, const onnx::NamedValues& inputs,
                    const Tuning& tuning) {
  return send({path, 0, tuning.level, tuning.disabled_passes, tuning.lists_passes}, model, inputs);
}

std::optional<onnx::Graph> Engine::optimised(const onnx::Model& model, const std::string& path, Level level) {
  const ScratchFolder folder;
  const std::string saved = folder.file("optimised.onnx");
  if (send({.model_path = path, .level = level, .save_as = saved}, model, {}).failure != Failure::none)
    return std::nullopt;
  try {
    return onnx::read_model(saved).graph;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace opdiff::ort
