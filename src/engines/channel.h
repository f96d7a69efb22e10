#pragma once

#include <chrono>
#include <optional>

#include "base/descriptor.h"
#include "engines/records.h"

namespace opdiff {

// One end of the socket between opdiff and an engine.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // If the other end has gone, the next `receive` tells.
  void send(const records::Record& record);
  // Whether `receive` has something to return within this time.
  bool wait(std::chrono::milliseconds limit);
  // Empty once the other end has gone.
  std::optional<records::Record> receive();

 private:
  Descriptor socket_;
};

}  // namespace opdiff
