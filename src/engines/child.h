// What engines and watched programs have in common, as opdiff's child processes.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <string>

#include "base/descriptor.h"
#include "graph/op_stream.h"

namespace opdiff {

// The limit on one op's tensors. Only the pages that are used take memory.
constexpr int64_t shared_memory_bytes = int64_t{64} << 30;

// The folder of the running program.
std::filesystem::path own_folder();

// Variables to add for a process that runs ops. None replaces one of the user's.
std::map<std::string, std::string> engine_environment();

Stopped hang_after(std::chrono::milliseconds timeout);

// A crash with the last words of the log from `start` on, unless they tell that memory ran out.
Stopped crash_with_log(const std::string& how, const Descriptor& log, off_t start = 0);

}  // namespace opdiff
