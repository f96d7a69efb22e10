#include "formats/ggml_log.h"

#include <cstdio>
#include <mutex>
#include <utility>

namespace opdiff {
namespace {

std::mutex mutex;
std::string first_error;

}  // namespace

void keep_ggml_error(ggml_log_level level, const char* text, void*) {
  if (level != GGML_LOG_LEVEL_ERROR) return;
  std::fputs(text, stderr);  // These are the last words if an abort follows.
  std::string_view message = text;
  // Messages start with the name of a function, which tells users nothing.
  if (const size_t colon = message.find(": "); colon < message.find(' ')) message.remove_prefix(colon + 2);
  const std::scoped_lock lock(mutex);
  if (first_error.empty()) first_error = message.substr(0, message.find_last_not_of('\n') + 1);
}

std::string take_ggml_error(const char* if_none) {
  const std::scoped_lock lock(mutex);
  return first_error.empty() ? if_none : std::exchange(first_error, {});
}

}  // namespace opdiff
