#include "base/parallel.h"

#include <hwy/contrib/thread_pool/thread_pool.h>

#include <exception>
#include <mutex>

namespace opdiff {
namespace {

hwy::ThreadPool& pool() {
  static hwy::ThreadPool instance(worker_count() - 1);
  return instance;
}

thread_local int current_worker = -1;

}  // namespace

int worker_count() {
  static const int count = static_cast<int>(hwy::ThreadPool::MaxThreads()) + 1;
  return count;
}

void parallel_for(int64_t count, const std::function<void(int64_t, int)>& body) {
  if (count <= 1 || current_worker >= 0) {
    for (int64_t task = 0; task < count; ++task) body(task, std::max(current_worker, 0));
    return;
  }
  std::mutex mutex;
  std::exception_ptr failure;
  pool().Run(0, count, [&](uint64_t task, size_t worker) {
    current_worker = static_cast<int>(worker);
    try {
      body(static_cast<int64_t>(task), current_worker);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
    }
    current_worker = -1;
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace opdiff
