find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Usage requirements alone, so that the simulator can compile the same sources with its hooks.
add_library(allot_shm_headers INTERFACE)
allot_export_headers(allot_shm_headers INTERFACE)
target_link_libraries(allot_shm_headers INTERFACE Boost::headers)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_compile_options(allot_shm_headers INTERFACE -mno-outline-atomics)
else()
  target_compile_options(allot_shm_headers INTERFACE -mprfchw)
endif()

add_library(allot_shm STATIC admission.cpp digest.cpp ending.cpp hold_id.cpp journal.cpp key_archive.cpp keys.cpp mapping.cpp
                             quota_index.cpp rendezvous.cpp reserve.cpp segment.cpp signals.cpp step.cpp)
target_link_libraries(allot_shm PUBLIC allot_shm_headers)
# Packing the hot path's scalars into vectors stalls on the stores that made them.
target_compile_options(allot_shm PRIVATE -fno-tree-vectorize)
set_target_properties(allot_shm PROPERTIES UNITY_BUILD_BATCH_SIZE 0)  # so that the operations inline their steps
