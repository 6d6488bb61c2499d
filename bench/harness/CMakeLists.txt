# Starts real daemons and etcd members, for the benchmarks and the tests.
allot_library(allot_harness OPTIMIZE -O0 FOLDERS allot_ledger_crypto PACKAGES fmt::fmt nlohmann_json::nlohmann_json)
target_compile_definitions(allot_harness PRIVATE ALLOT_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
add_dependencies(allot_harness allot allotd)
