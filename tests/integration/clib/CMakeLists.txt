add_executable(clib-driver driver.c)
target_link_libraries(clib-driver PRIVATE offload_static protocol)
set_target_properties(clib-driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
