# A ggml backend with planted bugs. Load it with GGML_BACKEND_PATH and name the bugs in OPDIFF_FAULTS.
add_library(opdiff_faulty_backend MODULE
  buffer.cpp
  cpu_delegate.cpp
  device.cpp
  elements.cpp
  fault.cpp
  float_product.cpp
  graph.cpp
  group.cpp
  half_product.cpp
  node.cpp
  faults/activations.cpp
  faults/arithmetic.cpp
  faults/attention.cpp
  faults/failures.cpp
  faults/fused_norms.cpp
  faults/fused_products.cpp
  faults/fused_views.cpp
  faults/layouts.cpp
  faults/movement.cpp
  faults/norms.cpp
  faults/ordering.cpp
  faults/products.cpp
  faults/races.cpp
  faults/ranges.cpp
  faults/recurrent.cpp
  faults/rope.cpp
  faults/stray_reads.cpp
  faults/stray_writes.cpp)
target_compile_features(opdiff_faulty_backend PRIVATE cxx_std_23)
target_include_directories(opdiff_faulty_backend PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(opdiff_faulty_backend PRIVATE opdiff_ggml ggml::ggml nlohmann_json::nlohmann_json)
set_target_properties(opdiff_faulty_backend PROPERTIES
  OUTPUT_NAME opdiff-faulty-backend
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib
  CXX_VISIBILITY_PRESET hidden)
