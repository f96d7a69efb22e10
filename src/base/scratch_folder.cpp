#include "base/scratch_folder.h"

#include <cstdlib>

#include "base/error.h"

namespace opdiff {

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "opdiff-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw system_error(name);
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace opdiff
