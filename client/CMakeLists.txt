find_package(nlohmann_json REQUIRED)

add_library(allot_control STATIC control.cpp)
allot_export_headers(allot_control PUBLIC)
target_include_directories(allot_control PUBLIC include)
target_link_libraries(allot_control PUBLIC allot_shm nlohmann_json::nlohmann_json)

add_library(allot_client SHARED attachment.cpp client.cpp connection.cpp handle.cpp hold.cpp producer.cpp remote.cpp reserve.cpp
                                status.cpp waiting.cpp)
# The hot path gets the inliner to itself. Packing its scalars into vectors stalls on the stores that made them.
set_source_files_properties(hold.cpp reserve.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -fno-tree-vectorize)
add_library(allot::client ALIAS allot_client)
set_target_properties(allot_client PROPERTIES OUTPUT_NAME allot EXPORT_NAME client VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(allot_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(allot_client PUBLIC cxx_std_20)
target_compile_options(allot_client PRIVATE -fno-plt -fno-semantic-interposition)
# Threads that outlive a dlclose still run the library's code when they end.
target_link_options(allot_client PRIVATE LINKER:-z,nodelete)
target_link_libraries(allot_client PRIVATE allot_control Threads::Threads)

if(NOT ALLOT_CLIENT_ONLY)
  add_subdirectory(cli)
endif()
add_subdirectory(install)
