#include "base/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/descriptor.h"
#include "base/error.h"

namespace opdiff {

Mapping Mapping::of_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));  // Opening a pipe must not wait.
  if (file.get() < 0) throw system_error(path);
  return {file.get(), PROT_READ, path};
}

Mapping Mapping::shared(int descriptor) { return {descriptor, PROT_READ | PROT_WRITE, "shared memory"}; }

Mapping::Mapping(int descriptor, int protection, const std::string& name) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) throw system_error(name);
  if (!S_ISREG(status.st_mode))
    throw Error(name + (S_ISDIR(status.st_mode) ? ": is a folder, not a file" : ": is not a regular file"));
  size_ = status.st_size;
  if (size_ == 0) return;
  void* start = mmap(nullptr, size_, protection, MAP_SHARED | MAP_NORESERVE, descriptor, 0);
  if (start == MAP_FAILED) throw system_error(name);
  start_.reset(static_cast<std::byte*>(start), [size = size_](std::byte* bytes) { munmap(bytes, size); });
}

std::span<std::byte> Mapping::range(int64_t offset, int64_t size) const {
  const auto available = static_cast<int64_t>(size_);
  if (offset < 0 || size < 0 || offset > available || size > available - offset) {
    throw Error("a tensor of " + std::to_string(size) + " bytes does not fit in its mapping of " +
                std::to_string(available));
  }
  return bytes().subspan(offset, size);
}

}  // namespace opdiff
