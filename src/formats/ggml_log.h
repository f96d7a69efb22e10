// ggml and llama.cpp say why they failed only in their log.
#pragma once

#include <ggml.h>

#include <string>

namespace opdiff {

// A log callback that prints errors, keeps the first, and drops everything else.
void keep_ggml_error(ggml_log_level level, const char* text, void* unused);

// The first error since the last call, which is the cause; later ones report its consequences.
std::string take_ggml_error(const char* if_none = "no reason given");

}  // namespace opdiff
