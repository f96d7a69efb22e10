cmake_minimum_required(VERSION 3.25)
project(opdiff VERSION 0.1.0 LANGUAGES CXX)

option(OPDIFF_TESTS "Build the tests and the faulty test backend" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-math-errno)

find_package(llama REQUIRED)
find_package(hwy REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(reproc++ REQUIRED)
if(NOT GGML_SHARED_LIB)
  message(FATAL_ERROR "opdiff needs a llama.cpp built with -DBUILD_SHARED_LIBS=ON, which is its default")
endif()

# ggml's types and file format, without any backend.
add_library(opdiff_ggml INTERFACE)
target_link_libraries(opdiff_ggml INTERFACE ggml::ggml-base)
target_include_directories(opdiff_ggml SYSTEM INTERFACE ${GGML_INCLUDE_DIR})

add_subdirectory(src)
if(OPDIFF_TESTS)
  add_subdirectory(tests)
endif()
