find_package(benchmark REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)

# bench/compare.py compiles the same files against other commits, so they use only Allot's public headers.
add_executable(allot_bench c_case.cpp calls.cpp chart.cpp draws.cpp driver.cpp floor_cases.cpp growth_cases.cpp
                           limit_cases.cpp main.cpp priced_case.cpp probe.cpp redis_cases.cpp report.cpp servers.cpp
                           stall_cases.cpp workload_cases.cpp)
# Each case's loop is compiled as it is there.
set_target_properties(allot_bench PROPERTIES UNITY_BUILD OFF)
allot_export_headers(allot_bench PRIVATE)
target_compile_options(allot_bench PRIVATE $<$<CONFIG:Release>:-O2> $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>:-mcx16>)
target_link_libraries(allot_bench PRIVATE allot_client allot_harness benchmark::benchmark PkgConfig::hiredis fmt::fmt)
