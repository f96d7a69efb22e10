// ONNX Runtime's C API, from a library that is chosen at run time.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <stdexcept>
#include <string>

namespace opdiff::ort {

// An error that ONNX Runtime returned.
struct Failed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Returns its version. Throws Error. Call it once, before anything else here.
std::string open_library(const std::string& path);

// Only the functions of ONNX Runtime 1.16 may be called.
const OrtApi& api();

// Null if the library does not export it.
void* library_symbol(const std::string& name);

// Throws Failed.
void check(OrtStatus* status);

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

// Calls `function(arguments..., &result)`.
template <typename Result, typename Function, typename... Arguments>
Result ask(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

template <typename Object, typename Function, typename... Arguments>
Owned<Object> make(void (*release)(Object*), Function function, Arguments... arguments) {
  return {ask<Object*>(function, arguments...), release};
}

}  // namespace opdiff::ort
