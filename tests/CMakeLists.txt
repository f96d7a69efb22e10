find_package(GTest REQUIRED)

# A folder of GoogleTest files becomes one program.
function(opdiff_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(opdiff_${folder}_tests ${sources})
  target_compile_options(opdiff_${folder}_tests PRIVATE -O1)
  target_link_libraries(opdiff_${folder}_tests PRIVATE GTest::gtest_main ${ARGN})
endfunction()

add_subdirectory(faulty_backend)
add_subdirectory(faulty_onnxruntime)
add_subdirectory(programs)
opdiff_tests(kernels opdiff_judge opdiff_engines opdiff_ggml ggml::ggml)
opdiff_tests(unit opdiff_report hwy::hwy opdiff_ggml ggml::ggml)

foreach(witness product_of_ones reordered_state strided_gate)
  add_executable(opdiff_${witness} backend_bugs/${witness}.cpp)
  target_link_libraries(opdiff_${witness} PRIVATE opdiff_ggml ggml::ggml)
endforeach()

add_executable(opdiff_node_tests onnx/node_tests.cpp)
target_compile_options(opdiff_node_tests PRIVATE -O1)
target_link_libraries(opdiff_node_tests PRIVATE opdiff_onnx_judge)
