option(ALLOT_PYTHON "Build the Python package, as pip does" OFF)

add_library(allot_control STATIC src/control.cpp)
allot_export_headers(allot_control PUBLIC)
target_include_directories(allot_control PUBLIC include)
target_link_libraries(allot_control PUBLIC allot_shm_ops nlohmann_json::nlohmann_json)

# The daemon builds names in the same way.
add_library(allot_name STATIC src/name.cpp)
target_include_directories(allot_name PUBLIC include)

# Compiled once, for liballot and for the Python module.
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(control|name).cpp$")
add_library(allot_client_objects OBJECT ${sources})
# The hot path gets the inliner to itself. Packing its scalars into vectors stalls on the stores that made them.
set_source_files_properties(src/hold.cpp src/reserve.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -fno-tree-vectorize)
target_compile_options(allot_client_objects PUBLIC -fno-plt -fno-semantic-interposition)
# Threads that outlive a dlclose still run the library's code when they end.
target_link_options(allot_client_objects INTERFACE LINKER:-z,nodelete)
target_link_libraries(allot_client_objects PUBLIC allot_control allot_name Threads::Threads)

add_library(allot_client SHARED c/boundary.cpp c/metering.cpp c/name.cpp c/quotas.cpp)
add_library(allot::client ALIAS allot_client)
set(symbols ${CMAKE_CURRENT_SOURCE_DIR}/install/allot.map)
set_target_properties(allot_client PROPERTIES OUTPUT_NAME allot EXPORT_NAME client VERSION ${PROJECT_VERSION} SOVERSION 0
                                              LINK_DEPENDS ${symbols})
target_include_directories(allot_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# CMake refuses a C++ feature in a folder that has only C.
target_compile_features(allot_client INTERFACE $<$<CXX_COMPILER_ID:GNU,Clang>:cxx_std_20>)
target_compile_definitions(allot_client PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
target_link_options(allot_client PRIVATE LINKER:--version-script=${symbols})
target_link_libraries(allot_client PRIVATE allot_client_objects allot_name)

if(ALLOT_PYTHON)
  add_subdirectory(python)
endif()
add_subdirectory(install)
