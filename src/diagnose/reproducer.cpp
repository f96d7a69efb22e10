#include "diagnose/reproducer.h"

#include <algorithm>
#include <filesystem>

#include "base/output_file.h"

namespace opdiff {
namespace {

// The name is safe in a shell, and no file has it yet.
std::string free_path(const std::string& folder, std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  if (name.empty() || name.front() == '-') name.insert(0, "op");
  for (int copy = 1;; ++copy) {
    const auto path = std::filesystem::path(folder) / (name + (copy > 1 ? "." + std::to_string(copy) : "") + ".trace");
    if (!std::filesystem::exists(path)) return path;
  }
}

}  // namespace

void write_reproducers(Results& results, const ReproducerOptions& options) {
  for (Finding& finding : results.findings) {
    if (finding.evidence.empty()) continue;
    Reproducer& reproducer = finding.reproducer;
    try {
      std::filesystem::create_directories(options.folder);
      const std::string path = free_path(options.folder, finding.name);
      write_atomically(path, finding.evidence);
      reproducer = {path, std::ssize(finding.evidence)};
    } catch (const std::runtime_error& error) {
      reproducer.remark = error.what();
    }
  }
}

}  // namespace opdiff
