# Everything but main() is a library, so that tests can link the parts they need.
file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(offloadd_core STATIC ${sources})
target_link_libraries(offloadd_core PUBLIC protocol PkgConfig::UV PkgConfig::INIH Threads::Threads)

add_executable(offloadd main.c)
target_link_libraries(offloadd PRIVATE offloadd_core)
install(TARGETS offloadd COMPONENT daemon)
