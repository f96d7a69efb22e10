#pragma once

#include "base/mapping.h"
#include "engines/records.h"

namespace opdiff {

// opdiff's end of its link with a process that runs ops.
class RecordSource {
 public:
  virtual ~RecordSource() = default;
  virtual void send(const records::Record& record) = 0;
  // Deals with Alive and WindowFull itself. Throws Stopped, or Error for a Refusal.
  virtual records::Record receive() = 0;
  virtual const Mapping& shared_memory() const = 0;
};

}  // namespace opdiff
