find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Apart from the code, so that the simulator can compile the same sources with its hooks.
add_library(allot_shm_flags INTERFACE)
target_link_libraries(allot_shm_flags INTERFACE Boost::headers)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_compile_options(allot_shm_flags INTERFACE -mno-outline-atomics)
else()
  target_compile_options(allot_shm_flags INTERFACE -mpopcnt -mprfchw)
endif()

# Packing the hot path's scalars into vectors stalls on the stores that made them.
add_compile_options(-fno-tree-vectorize)
add_subdirectory(layout)
add_subdirectory(ops)
