add_executable(token-server token_server.c)
add_executable(recipes recipes.c)

foreach(example token-server recipes)
  target_link_libraries(${example} PRIVATE offload)
  set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
