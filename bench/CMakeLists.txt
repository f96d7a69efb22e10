add_executable(opdiff_two_pass two_pass.cpp)
target_link_libraries(opdiff_two_pass PRIVATE llama)
