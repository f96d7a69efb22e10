#pragma once

#include <chrono>
#include <memory>

#include "engines/job.h"

namespace opdiff {

// Asks an engine what it can run on.
Devices list_devices();

// Returns once the model is loaded. Throws Stopped, or Error for bad input.
std::unique_ptr<OpStream> run_llama(const LlamaJob& job, std::chrono::milliseconds timeout);

}  // namespace opdiff
