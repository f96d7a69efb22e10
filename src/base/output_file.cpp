#include "base/output_file.h"

#include <fcntl.h>

#include <filesystem>

#include "base/descriptor.h"
#include "base/error.h"

namespace opdiff {
namespace fs = std::filesystem;
namespace {

bool write_all(const Descriptor& file, std::string_view content) {
  while (file.get() >= 0 && !content.empty()) {
    const ssize_t written = write(file.get(), content.data(), content.size());
    if (written < 0) return false;
    content.remove_prefix(written);
  }
  return file.get() >= 0;
}

}  // namespace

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

void write_atomically(const std::string& path, std::string_view content) {
  if (fs::is_other(path)) {
    if (!write_all(Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC)), content)) throw system_error(path);
    return;
  }
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  const fs::path partial = target.parent_path() / (".opdiff-" + std::to_string(getpid()) + ".partial");
  const Descriptor file(open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (write_all(file, content) && fsync(file.get()) == 0 && rename(partial.c_str(), target.c_str()) == 0) return;
  const int cause = errno;
  unlink(partial.c_str());
  errno = cause;
  throw system_error(path);
}

}  // namespace opdiff
