// libopdiff-preload: takes the names of ggml's functions in every process of a watched program. It is small and
// does nothing until one is used, since most of those processes are shells and the like. Then it loads the capture
// library, whose stand-ins do the work.
#include "engines/program/hooked.h"
#include "engines/program/preload/lookup.h"
#include "engines/program/signature.h"

namespace opdiff {
namespace {

// A process can hold two copies of ggml, so the target depends on who calls.
struct LastCall {
  const void* caller;
  opdiff_function target;
};

opdiff_function target_of(const char* name, const void* caller, LastCall& last) {
  if (last.caller == caller) return last.target;
  const opdiff_function real = find_for_caller(name, caller);
  if (real == nullptr) {
    fprintf(stderr, "opdiff: the program calls %s, but has loaded no ggml that has it\n", name);
    _Exit(EXIT_FAILURE);
  }
  last = {caller, opdiff_replace(name, real, find_beside)};
  return last.target;
}

template <auto Function>
thread_local LastCall last_call;

bool is_hooked(const char* name) {
#define MATCHES(function, count) strcmp(name, #function) == 0 ||
  return OPDIFF_HOOKED_FUNCTIONS(MATCHES) false;
}

[[gnu::noinline]] void* replace_symbol(void* handle, const char* name) {
  void* found = real_dlsym()(handle, name);
  if (found == nullptr || is_in_this_library(found)) return found;
  return reinterpret_cast<void*>(opdiff_replace(name, reinterpret_cast<opdiff_function>(found), find_beside));
}

}  // namespace
}  // namespace opdiff

#define HOOK(name, count) \
  OPDIFF_FORWARD(name, count, opdiff::target_of(#name, __builtin_return_address(0), opdiff::last_call<name>))
OPDIFF_HOOKED_FUNCTIONS(HOOK)

// A search through a library's handle, as Python's ctypes makes, does not see preloaded libraries.
extern "C" void* dlsym(void* handle, const char* name) noexcept {
  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT && opdiff::is_hooked(name))
    return opdiff::replace_symbol(handle, name);
  // What RTLD_NEXT and RTLD_DEFAULT mean depends on the return address, which must stay the program's.
  [[clang::musttail]] return opdiff::real_dlsym()(handle, name);
}
