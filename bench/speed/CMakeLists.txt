find_package(benchmark REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)

add_executable(allot_bench allot_cases.cpp chart.cpp local_peers.cpp main.cpp redis_peer.cpp report.cpp scale_cases.cpp)
allot_export_headers(allot_bench PRIVATE)
target_link_libraries(allot_bench PRIVATE allot_client allot_harness allot_shm_headers benchmark::benchmark
                                          PkgConfig::hiredis fmt::fmt)
