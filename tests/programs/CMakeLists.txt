# Programs for opdiff to watch. They know nothing of it, except for the one that uses the hook.
add_executable(opdiff_test_program program.cpp)
add_executable(opdiff_hooked_program hooked.cpp)
target_include_directories(opdiff_hooked_program PRIVATE ${PROJECT_SOURCE_DIR}/src/engines/program/include)
target_link_libraries(opdiff_test_program PRIVATE opdiff_ggml ggml::ggml)
target_link_libraries(opdiff_hooked_program PRIVATE opdiff_ggml ggml::ggml)
