find_package(nlohmann_json REQUIRED)

add_library(allot_harness STATIC daemon.cpp process.cpp)
allot_export_headers(allot_harness PUBLIC)
target_link_libraries(allot_harness PUBLIC nlohmann_json::nlohmann_json)
target_compile_options(allot_harness PRIVATE -O0)
target_compile_definitions(allot_harness PRIVATE ALLOT_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
add_dependencies(allot_harness allot allotd)
