# The two libraries that opdiff puts into a program. Neither links ggml, and neither needs a newer C++ runtime than
# the program has. opdiff's own side of this folder is part of the engines layer.
add_library(opdiff-preload MODULE preload/hooks.cpp preload/lookup.cpp)
target_compile_options(opdiff-preload PRIVATE -O2 -fno-exceptions -fasynchronous-unwind-tables)

# A ggml function that these sources call and include/opdiff/hook.h does not list fails to link.
file(GLOB capture_sources CONFIGURE_DEPENDS guest/*.cpp ../ggml/*.cpp)
add_library(opdiff-capture MODULE ${capture_sources} link.cpp ../channel.cpp ../records.cpp ../../graph/op.cpp
  ../../base/mapping.cpp ../../base/output_file.cpp ../../base/text.cpp ../../tensor/bytes.cpp ../../tensor/tensor.cpp)
target_compile_options(opdiff-capture PRIVATE -O1 -ffunction-sections -fdata-sections)
target_link_libraries(opdiff-capture PRIVATE nlohmann_json::nlohmann_json)
target_link_options(opdiff-capture PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/guest/exports.map)

foreach(library opdiff-preload opdiff-capture)
  target_include_directories(${library} PRIVATE include ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(${library} SYSTEM PRIVATE ${GGML_INCLUDE_DIR})
  target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(${library} PRIVATE -static-libstdc++ LINKER:--gc-sections,--no-undefined,--as-needed)
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/opdiff)
endforeach()

install(TARGETS opdiff-preload opdiff-capture DESTINATION lib/opdiff)
install(FILES include/opdiff/hook.h DESTINATION include/opdiff)
