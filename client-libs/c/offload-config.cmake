# Defines offload::offload, the shared library, and offload::offload_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/offload-targets.cmake)
