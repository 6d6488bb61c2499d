find_package(benchmark REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

add_library(allot_command_costs STATIC command_costs.cpp)
allot_export_headers(allot_command_costs PUBLIC)
target_compile_options(allot_command_costs PRIVATE -O0)  # it times other processes
target_link_libraries(allot_command_costs PRIVATE allot_client allot_crypto allot_harness fmt::fmt PkgConfig::httplib)
if(BUILD_TESTING)
  find_package(GTest REQUIRED)
  allot_test(command_costs_test SOURCES command_costs_test.cpp LIBRARIES allot_command_costs)
endif()

add_executable(allot_bench allot_cases.cpp chart.cpp local_peers.cpp main.cpp redis_peer.cpp report.cpp scale_cases.cpp)
allot_export_headers(allot_bench PRIVATE)
target_link_libraries(allot_bench PRIVATE allot_client allot_command_costs allot_harness allot_shm_headers benchmark::benchmark
                                          PkgConfig::hiredis fmt::fmt)
