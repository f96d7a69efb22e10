#pragma once

#include <cstdint>
#include <functional>

namespace opdiff {

int worker_count();

// Calls `body(task, worker)` for every task in [0, count), with worker < worker_count(), and rethrows the first
// exception. A call from inside `body` runs on the calling worker.
void parallel_for(int64_t count, const std::function<void(int64_t task, int worker)>& body);

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

}  // namespace opdiff
