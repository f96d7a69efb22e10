#include "engines/rig.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/error.h"
#include "base/parallel.h"
#include "engines/engine_process.h"
#include "engines/engine_stream.h"

namespace opdiff {

bool Rig::restart_if_stopped() {
  if (engine_ && engine_->is_idle()) return false;
  engine_.reset();
  engine_ = std::make_shared<EngineProcess>("opdiff-ggml-engine", device_, timeout_);
  return true;
}

void Rig::set_timeout(std::chrono::milliseconds timeout) {
  timeout_ = timeout;
  if (engine_) engine_->set_timeout(timeout);
}

std::unique_ptr<OpStream> Rig::replay(const ReplayJob& job) {
  restart_if_stopped();
  engine_->send(job);
  return std::make_unique<EngineStream>(engine_);
}

std::vector<std::string> Rig::mount(Fragment fragment, const std::string& device) {
  fragment_ = std::move(fragment);
  mounted_on_ = device;
  restart_if_stopped();
  return send_ops();
}

std::vector<std::string> Rig::send_ops() {
  records::Mount mount{mounted_on_};
  std::map<std::pair<const std::byte*, int64_t>, int64_t> offsets;
  const auto place = [&](const Tensor& tensor, const Home& home) {
    records::Placed placed = records::layout_of(tensor, home);
    if (tensor.data == nullptr) return placed;
    const int64_t size = tensor.byte_span();
    const auto [known, is_new] = offsets.try_emplace({tensor.data, size}, mount.used_bytes);
    if (is_new) {
      std::memcpy(engine_->shared_memory().range(mount.used_bytes, size).data(), tensor.data, size);
      mount.used_bytes += divide_up(size, 64) * 64;
    }
    placed.file = records::Placed::shared_memory;
    placed.offset = known->second;
    return placed;
  };
  for (const Op& op : fragment_.ops) mount.ops.push_back(records::to_record(op, place));
  engine_->send(mount);
  try {
    auto mounted = std::get<records::Mounted>(engine_->receive());
    for (Op& op : fragment_.ops) op.backend = mounted.backend;
    return std::move(mounted.refusals);
  } catch (const Stopped& stop) {  // No op has run, so none is to blame.
    throw Error("ggml stopped while it started " + mounted_on_ + ": " + stop.what());
  }
}

TrialResult Rig::run(const Trial& trial) {
  if (restart_if_stopped()) send_ops();
  engine_->send(trial);
  const auto done = std::get<records::TrialDone>(engine_->receive());
  const auto locate = [&](const records::Placed& placed) { return tensor_in(engine_->shared_memory(), placed); };
  TrialResult result;
  for (const auto& inputs : done.inputs) std::ranges::transform(inputs, result.inputs.emplace_back().begin(), locate);
  std::ranges::transform(done.outputs, std::back_inserter(result.outputs), locate);
  if (!done.stray.empty()) result.stray = done.stray.front();
  return result;
}

std::vector<int> Rig::order() {
  if (restart_if_stopped()) send_ops();
  engine_->send(records::Order{});
  return std::get<records::Order>(engine_->receive()).indices;
}

}  // namespace opdiff
