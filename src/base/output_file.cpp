#include "base/output_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <filesystem>

#include "base/error.h"

namespace opdiff {
namespace fs = std::filesystem;

bool write_all(const Descriptor& file, std::span<const std::byte> bytes) {
  while (file.get() >= 0 && !bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0) return false;
    bytes = bytes.subspan(written);
  }
  return file.get() >= 0;
}

Descriptor memory_file(const char* label, int64_t size) {
  Descriptor file(memfd_create(label, MFD_CLOEXEC));
  if (file.get() < 0 || ftruncate(file.get(), size) != 0) throw system_error("shared memory");
  return file;
}

void check_output_path(const std::string& path, const std::vector<std::string>& inputs) {
  if (path.empty()) throw Error("the name of an output file is empty");
  std::error_code absent;
  for (const std::string& input : inputs) {
    if (fs::equivalent(path, input, absent))
      throw Error(path + ": is an input of this command, so it cannot be an output");
  }
  if (fs::is_directory(path, absent)) throw Error(path + ": is a folder, not a file");
  const fs::path written =
      fs::is_other(path, absent) ? fs::path(path) : fs::weakly_canonical(fs::absolute(path)).parent_path() / "";
  if (access(written.c_str(), W_OK) != 0) throw system_error(path + ": cannot be written");
}

void replace_file(const std::string& path, const std::function<void(Descriptor)>& fill) {
  if (fs::is_other(path)) return fill(Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC)));
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  const fs::path partial = target.parent_path() / (".opdiff-" + std::to_string(getpid()) + ".partial");
  Descriptor file(open(partial.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) throw system_error(path);
  try {
    fill(std::move(file));
    if (rename(partial.c_str(), target.c_str()) != 0) throw system_error(path);
  } catch (...) {
    unlink(partial.c_str());
    throw;
  }
}

void write_atomically(const std::string& path, std::string_view content) {
  replace_file(path, [&](const Descriptor& file) {
    const bool is_written = write_all(file, std::as_bytes(std::span(content)));
    if (!is_written || (fsync(file.get()) != 0 && errno != EINVAL))
      throw system_error(path);  // A pipe cannot be synced.
  });
}

}  // namespace opdiff
