#include "base/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <mutex>
#include <vector>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/file_pages.h"

namespace opdiff {
namespace {

std::mutex files_mutex;
std::vector<std::pair<std::weak_ptr<std::byte>, size_t>> mapped_files;

}  // namespace

void release_file_pages() {
  const std::scoped_lock lock(files_mutex);
  for (const auto& [file, size] : mapped_files) {
    if (const std::shared_ptr<std::byte> start = file.lock()) madvise(start.get(), size, MADV_DONTNEED);
  }
}

Mapping Mapping::of_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));  // Opening a pipe must not wait.
  if (file.get() < 0) throw system_error(path);
  Mapping mapping(file.get(), PROT_READ, path);
  const std::scoped_lock lock(files_mutex);
  std::erase_if(mapped_files, [](const auto& known) { return known.first.expired(); });
  mapped_files.emplace_back(mapping.start_, mapping.size_);
  return mapping;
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
