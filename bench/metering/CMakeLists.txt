pkg_check_modules(sqlite3 REQUIRED IMPORTED_TARGET sqlite3)

add_executable(allot_bench_metering main.cpp rig.cpp sqlite_baseline.cpp)
allot_export_headers(allot_bench_metering PRIVATE)
target_link_libraries(allot_bench_metering PRIVATE allot_client allot_ledger_crypto allot_harness fmt::fmt PkgConfig::httplib PkgConfig::sqlite3)
