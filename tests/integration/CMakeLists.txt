# Each area may build helper programs of its own.
file(GLOB areas CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(area IN LISTS areas)
  get_filename_component(directory ${area} DIRECTORY)
  add_subdirectory(${directory})
endforeach()
