#include "engines/program/preload/lookup.h"

#include <link.h>

#include <array>
#include <atomic>
#include <climits>

namespace opdiff {
namespace {

// Searches a loaded library and those that it needs. One that has the symbol stays loaded, as the address is kept.
void* find_in_file(const char* name, const char* path) {
  void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* found = real_dlsym()(library, name);
  if (found != nullptr && !is_in_this_library(found)) return found;
  dlclose(library);
  return nullptr;
}

void* find_in_library_at(const char* name, const void* address) {
  Dl_info place{};
  return dladdr(address, &place) != 0 ? find_in_file(name, place.dli_fname) : nullptr;
}

// The loader holds a lock while it lists libraries, so each name is copied out before it is opened.
void* find_in_any_library(const char* name) {
  struct Search {
    int to_skip;
    std::array<char, PATH_MAX> path;
  };
  const auto take_path = [](dl_phdr_info* library, size_t, void* data) {
    auto& search = *static_cast<Search*>(data);
    if (search.to_skip-- > 0) return 0;
    snprintf(search.path.data(), search.path.size(), "%s", library->dlpi_name);
    return 1;
  };
  for (int index = 0;; ++index) {
    Search search{index};
    if (dl_iterate_phdr(take_path, &search) == 0) return nullptr;
    if (void* found = find_in_file(name, search.path.data())) return found;
  }
}

}  // namespace

Dlsym real_dlsym() {
  static std::atomic<void*> found;
  // Since glibc 2.34, and before that on x86-64 and on AArch64.
  for (const char* version : {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17"}) {
    if (found == nullptr) found = dlvsym(RTLD_NEXT, "dlsym", version);
  }
  return reinterpret_cast<Dlsym>(found.load());
}

bool is_in_this_library(const void* address) {
  Dl_info there{};
  Dl_info here{};
  return dladdr(address, &there) != 0 && dladdr(reinterpret_cast<void*>(&find_beside), &here) != 0 &&
         there.dli_fbase == here.dli_fbase;
}

opdiff_function find_for_caller(const char* name, const void* caller) {
  void* found = real_dlsym()(RTLD_NEXT, name);
  // RTLD_NEXT does not see what came through dlopen(RTLD_LOCAL).
  if (found == nullptr) found = find_in_library_at(name, caller);
  // After a tail call, `caller` lies in code that does not link ggml.
  if (found == nullptr) found = find_in_any_library(name);
  dlerror();  // The program must not find these failures.
  return reinterpret_cast<opdiff_function>(found);
}

opdiff_function find_beside(const char* name, opdiff_function sibling) {
  void* found = find_in_library_at(name, reinterpret_cast<void*>(sibling));
  if (found == nullptr) found = real_dlsym()(RTLD_NEXT, name);
  dlerror();
  return reinterpret_cast<opdiff_function>(found);
}

}  // namespace opdiff
