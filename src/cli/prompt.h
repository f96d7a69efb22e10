#pragma once

#include <optional>
#include <string>

#include "engines/job.h"

namespace opdiff {

// Sets the job's prompt from -p, -f or neither.
void choose_prompt(const std::optional<std::string>& text, const std::optional<std::string>& file, LlamaJob& job);

}  // namespace opdiff
