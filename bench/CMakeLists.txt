pkg_check_modules(httplib REQUIRED IMPORTED_TARGET GLOBAL cpp-httplib)  # a peer that shares no code with the daemon
add_subdirectory(harness)
add_subdirectory(commands)
if(NOT ALLOT_BENCHMARKS)
  return()
endif()
add_subdirectory(speed)
target_compile_definitions(allot_bench PRIVATE ALLOT_BENCH_DIR="${CMAKE_CURRENT_SOURCE_DIR}")  # for the Lua scripts
add_subdirectory(metering)
add_subdirectory(fairness)
add_subdirectory(fleet)
if(TARGET allot-envoy)
  add_subdirectory(envoy)
endif()
