#pragma once

#include <memory>

#include "engines/record_source.h"

namespace opdiff {

// Turns an engine's records into events. The constructor returns once the engine has sent Loaded.
class EngineStream final : public OpStream {
 public:
  explicit EngineStream(std::shared_ptr<RecordSource> engine);

  const RunInfo& info() const override { return info_; }
  Event next() override;
  const std::optional<Op>& running() const override { return running_; }
  std::vector<Mapping> files() const override { return files_; }
  void choose_token(int32_t token) override { reply_ = records::Reply{token}; }

 private:
  Event finish_op(records::OpBegins begun);
  Tensor locate(const records::Placed& placed) const;

  std::shared_ptr<RecordSource> engine_;
  RunInfo info_;
  std::vector<Mapping> files_;
  std::optional<records::Reply> reply_;
  std::optional<Op> running_;
  int step_ = 0;
};

}  // namespace opdiff
