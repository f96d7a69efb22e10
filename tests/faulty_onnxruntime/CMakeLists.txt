add_library(opdiff_faulty_onnxruntime MODULE library.cpp)
target_include_directories(opdiff_faulty_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(opdiff_faulty_onnxruntime PRIVATE REAL_LIBRARY="${ONNXRUNTIME_LIBRARY}")
target_link_libraries(opdiff_faulty_onnxruntime PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(opdiff_faulty_onnxruntime PROPERTIES
  OUTPUT_NAME opdiff-faulty-onnxruntime LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
