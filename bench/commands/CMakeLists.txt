pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

add_library(allot_command_costs STATIC command_costs.cpp)
allot_export_headers(allot_command_costs PUBLIC)
target_compile_options(allot_command_costs PRIVATE -O0)  # it times other processes
target_link_libraries(allot_command_costs PRIVATE allot_client allot_crypto allot_harness fmt::fmt PkgConfig::httplib)

add_executable(allot_bench_commands main.cpp)
target_link_libraries(allot_bench_commands PRIVATE allot_command_costs fmt::fmt)

if(BUILD_TESTING)
  find_package(GTest REQUIRED)
  allot_test(command_costs_test SOURCES command_costs_test.cpp LIBRARIES allot_command_costs)
endif()
