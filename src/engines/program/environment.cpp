#include "engines/program/environment.h"

#include "base/error.h"
#include "engines/child.h"
#include "engines/program/include/opdiff/hook.h"
#include "engines/program/link.h"

namespace opdiff {
namespace {

std::filesystem::path library_path(const std::string& name) {
  std::filesystem::path path = own_folder().parent_path() / "lib" / "opdiff" / name;
  if (access(path.c_str(), R_OK) != 0) throw system_error(path);
  return path;
}

}  // namespace

std::map<std::string, std::string> watching_environment(const std::string& socket_name) {
  std::map<std::string, std::string> variables = engine_environment();
  const auto append = [&](const char* name, const std::string& value) {
    const char* users = std::getenv(name);
    variables[name] = (users != nullptr && *users != '\0' ? users + std::string(":") : "") + value;
  };
  const std::filesystem::path preload = library_path(preload_library);
  if (preload.string().contains(' ')) {  // A space ends an entry of LD_PRELOAD, but not one of the search path.
    append("LD_LIBRARY_PATH", preload.parent_path());
    append("LD_PRELOAD", preload_library);
  } else {
    append("LD_PRELOAD", preload);
  }
  append("ASAN_OPTIONS", "verify_asan_link_order=0");  // AddressSanitizer objects to any preloaded library.
  variables[OPDIFF_CAPTURE_VARIABLE] = library_path("libopdiff-capture.so");
  variables[socket_variable] = socket_name;
  return variables;
}

}  // namespace opdiff
