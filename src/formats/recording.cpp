#include "formats/recording.h"

#include "formats/moshi/reader.h"
#include "formats/trace_reader.h"

namespace opdiff {
namespace {

bool is_trace(const std::string& path) { return looks_like_trace(Mapping::of_file(path).bytes()); }

// A trace may have any name.
bool is_capture(const std::string& path) { return moshi::names_capture(path) && !is_trace(path); }

}  // namespace

bool is_recording(const std::string& path) { return is_trace(path) || moshi::names_capture(path); }

std::vector<std::string> recording_files(const std::string& path) {
  return is_capture(path) ? moshi::capture_files(path) : std::vector{path};
}

std::unique_ptr<OpStream> open_recording(const std::string& path) {
  return is_capture(path) ? moshi::read_capture(path) : read_trace(Mapping::of_file(path), path);
}

}  // namespace opdiff
