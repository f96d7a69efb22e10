#include "diagnose/probes/spill.h"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/output_file.h"

namespace opdiff {

Spill::Kept Spill::keep(const Tensor& tensor) {
  const std::span bytes(tensor.data, tensor.byte_span());
  const auto holds = [&](const Mapping& file) {
    return !std::less()(tensor.data, file.bytes().data()) &&
           std::less()(tensor.data, std::to_address(file.bytes().end()));
  };
  if (bytes.empty() || std::ranges::any_of(files_, holds)) return {tensor.data};
  if (file_.get() < 0) {
    folder_ = std::filesystem::temp_directory_path();
    std::string path = folder_ + "/opdiff-XXXXXX";
    file_ = Descriptor(mkostemp(path.data(), O_CLOEXEC));
    if (file_.get() < 0 || unlink(path.c_str()) != 0) throw system_error(folder_);
  }
  const auto [known, is_new] = offsets_.try_emplace(trace::content_hash(bytes), size_);
  if (is_new) {
    if (lseek(file_.get(), size_, SEEK_SET) < 0 || !write_all(file_, bytes)) throw system_error(folder_);
    size_ += trace::padded(std::ssize(bytes));
  }
  return {nullptr, known->second};
}

std::shared_ptr<const void> Spill::close() {
  if (size_ > 0) files_.push_back(Mapping::shared(file_.get()));
  return std::make_shared<const std::vector<Mapping>>(files_);
}

const std::byte* Spill::bytes(const Kept& kept) const {
  return kept.in_file != nullptr || size_ == 0 ? kept.in_file : files_.back().bytes().data() + kept.offset;
}

}  // namespace opdiff
