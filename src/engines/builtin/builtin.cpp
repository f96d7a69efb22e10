#include "engines/builtin/builtin.h"

#include "base/error.h"
#include "reference/onnx/interpreter.h"

namespace opdiff::onnx {
namespace {

class BuiltinRun final : public OpStream {
 public:
  BuiltinRun(std::shared_ptr<const Model> model, std::vector<NamedValues> samples, std::string name)
      : model_(std::move(model)), samples_(std::move(samples)), info_{std::move(name), builtin_device(), "opdiff"} {}

  const RunInfo& info() const override { return info_; }
  const std::optional<Op>& running() const override { return running_; }

  Event next() override {
    if (Call* call = walker_ ? walker_->next() : nullptr) return run(*call);
    if (step_ + 1 == std::ssize(samples_)) return Finished{};
    walker_.emplace(*model_, std::move(samples_[++step_]), info_.subject);
    count_ = 0;
    return GraphBegins{step_};
  }

 private:
  OpRan run(Call& call) {
    try {
      call.outputs = compute(call);
    } catch (const NoReference& error) {
      throw Error(info_.subject + ": builtin cannot run " + call.node.op + " \"" + call.node.label() +
                  "\": " + error.what());
    }
    OpRan ran{op_of(call, info_.device.name), std::to_string(count_++)};
    ran.op.step = step_;
    return ran;
  }

  std::shared_ptr<const Model> model_;
  std::vector<NamedValues> samples_;
  RunInfo info_;
  std::optional<Op> running_;  // It never stops within an op.
  std::optional<Walker> walker_;
  int step_ = -1;
  int64_t count_ = 0;
};

}  // namespace

Device builtin_device() { return {"builtin", "cpu", "opdiff's own ONNX interpreter"}; }

std::unique_ptr<OpStream> run_builtin(std::shared_ptr<const Model> model, std::vector<NamedValues> samples,
                                      std::string name) {
  return std::make_unique<BuiltinRun>(std::move(model), std::move(samples), std::move(name));
}

}  // namespace opdiff::onnx
