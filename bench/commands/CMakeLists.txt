add_library(allot_command_costs STATIC command_costs.cpp)
allot_export_headers(allot_command_costs PUBLIC)
target_compile_options(allot_command_costs PRIVATE -O0)  # it times other processes
target_link_libraries(allot_command_costs PRIVATE allot_client allot_ledger_crypto allot_harness fmt::fmt PkgConfig::httplib)

add_executable(allot_bench_commands main.cpp)
target_link_libraries(allot_bench_commands PRIVATE allot_command_costs fmt::fmt)
