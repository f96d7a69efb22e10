#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace opdiff {

// Mapped memory. Copies share it, and the last one unmaps it.
class Mapping {
 public:
  // A regular file, read-only.
  static Mapping of_file(const std::string& path);
  // All of an open file, writable and shared with other processes.
  static Mapping shared(int descriptor);

  std::span<std::byte> bytes() const { return {start_.get(), size_}; }
  // Throws unless the range lies inside.
  std::span<std::byte> range(int64_t offset, int64_t size) const;

 private:
  Mapping(int descriptor, int protection, const std::string& name);

  std::shared_ptr<std::byte> start_;
  size_t size_ = 0;
};

}  // namespace opdiff
