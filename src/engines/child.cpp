#include "engines/child.h"

#include <algorithm>
#include <cstring>
#include <format>

namespace opdiff {
namespace {

// An abort says little itself, and the lines before it give the reason.
std::string last_lines(const Descriptor& log, off_t earliest) {
  std::string tail(600, '\0');
  const off_t start = std::max<off_t>(lseek(log.get(), 0, SEEK_END) - std::ssize(tail), earliest);
  tail.resize(std::max<ssize_t>(pread(log.get(), tail.data(), tail.size(), start), 0));
  tail.erase(tail.find_last_not_of("\n ") + 1);
  if (start > earliest) tail.erase(0, tail.find('\n') + 1);
  std::ranges::replace(tail, '\n', ' ');
  return tail;
}

}  // namespace

std::filesystem::path own_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

std::map<std::string, std::string> engine_environment() {
  // The engine and the judge take turns, so the engine's idle threads must sleep instead of spinning.
  std::map<std::string, std::string> settings{
      {"OMP_WAIT_POLICY", "passive"}, {"KMP_BLOCKTIME", "0"}, {"GGML_NO_BACKTRACE", "1"}};
  std::erase_if(settings, [](const auto& setting) { return std::getenv(setting.first.c_str()) != nullptr; });
  return settings;
}

Stopped hang_after(std::chrono::milliseconds timeout) {
  return {Stopped::Cause::hang, std::format("no answer in {:g} s", std::chrono::duration<double>(timeout).count())};
}

Stopped crash_with_log(const std::string& how, const Descriptor& log, off_t start) {
  const std::string last_words = last_lines(log, start);
  const auto says = [&](const char* words) { return strcasestr(last_words.c_str(), words) != nullptr; };
  if (std::ranges::any_of(std::array{"out of memory", "OutOfDeviceMemory", "OutOfHostMemory", "bad_alloc"}, says)) {
    return {Stopped::Cause::killed, "it ran out of memory: " + last_words};
  }
  return {Stopped::Cause::crash, last_words.empty() ? how : how + ": " + last_words};
}

}  // namespace opdiff
