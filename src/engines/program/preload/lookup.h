// Finds the program's own ggml, wherever it was loaded, past the hooks that hide it.
#pragma once

#include <opdiff/hook.h>

#pragma GCC visibility push(hidden)
namespace opdiff {

using Dlsym = void* (*)(void* handle, const char* name);

// The one that this library's dlsym hides.
Dlsym real_dlsym();

bool is_in_this_library(const void* address);

// What a call to `name` from the code at `caller` would reach without this library, or null.
opdiff_function find_for_caller(const char* name, const void* caller);

// An opdiff_finder.
opdiff_function find_beside(const char* name, opdiff_function sibling);

}  // namespace opdiff
#pragma GCC visibility pop
