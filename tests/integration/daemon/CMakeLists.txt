pkg_check_modules(FUSE REQUIRED IMPORTED_TARGET fuse3)
add_executable(slow_disk rig/slow_disk.c)
target_link_libraries(slow_disk PRIVATE PkgConfig::FUSE)

# It loads ahead of a sanitizer's runtime, so it must not need one.
add_library(fault_shim MODULE rig/fault_shim.c)
target_compile_options(fault_shim PRIVATE -fno-sanitize=all)
target_link_options(fault_shim PRIVATE -fno-sanitize=all)
target_link_libraries(fault_shim PRIVATE ${CMAKE_DL_LIBS})
