#include "formats/recording.h"

#include "formats/trace_reader.h"

namespace opdiff {

bool is_recording(const std::string& path) { return looks_like_trace(Mapping::of_file(path).bytes()); }

std::vector<std::string> recording_files(const std::string& path) { return {path}; }

std::unique_ptr<OpStream> open_recording(const std::string& path) { return read_trace(Mapping::of_file(path), path); }

}  // namespace opdiff
