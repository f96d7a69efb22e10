#pragma once

#include <ggml.h>

#include <optional>
#include <string_view>
#include <vector>

#include "engines/records.h"
#include "formats/gguf_file.h"

namespace opdiff {

// The name that the graph gave a tensor. The scheduler calls its copy on another backend "Backend#name#0".
std::string_view original_name(const ggml_tensor& tensor);

// Where a weight, or a view of one, lies in the model's files.
//
// Weights come from there and not from the device. That copies nothing, works for repacked weights, which cannot be
// read back, and catches a backend that damages them on upload.
std::optional<records::Placed> place_in_files(const ggml_tensor& tensor, const std::vector<GgufFile>& files);

records::Placed placed_at(const ggml_tensor& tensor, int file, int64_t offset);

}  // namespace opdiff
