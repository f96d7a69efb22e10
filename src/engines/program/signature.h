// Defines a function under the name and signature of one of ggml's, so that no signature is written twice.
#pragma once

#include <tuple>

namespace opdiff {

template <typename Function>
struct Signature;

template <typename Returned, typename... Taken>
struct Signature<Returned(Taken...)> {
  using Result = Returned;
  template <int Index>
  using Parameter = std::tuple_element_t<Index, std::tuple<Taken...>>;
};

}  // namespace opdiff

// NOLINTBEGIN(bugprone-macro-parentheses)
#define OPDIFF_PARAMETER(name, index) opdiff::Signature<decltype(name)>::Parameter<index> argument##index
#define OPDIFF_ARGUMENT(name, index) argument##index
#define OPDIFF_LIST_0(item, name)
#define OPDIFF_LIST_1(item, name) item(name, 0)
#define OPDIFF_LIST_2(item, name) OPDIFF_LIST_1(item, name), item(name, 1)
#define OPDIFF_LIST_3(item, name) OPDIFF_LIST_2(item, name), item(name, 2)
#define OPDIFF_LIST_4(item, name) OPDIFF_LIST_3(item, name), item(name, 3)
#define OPDIFF_LIST_6(item, name) OPDIFF_LIST_4(item, name), item(name, 4), item(name, 5)

// The function `name`, which passes its `count` arguments on to whatever `target` evaluates to.
#define OPDIFF_FORWARD(name, count, target)                                                                \
  extern "C" opdiff::Signature<decltype(name)>::Result name(OPDIFF_LIST_##count(OPDIFF_PARAMETER, name)) { \
    return reinterpret_cast<decltype(&name)>(target)(OPDIFF_LIST_##count(OPDIFF_ARGUMENT, name));          \
  }
// NOLINTEND(bugprone-macro-parentheses)
