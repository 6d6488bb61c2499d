if(NOT TARGET allot_harness)
  add_subdirectory(../tests/system/harness harness)
endif()
if(NOT TARGET allot_fleet_rig)
  add_subdirectory(../tests/system/fleet/rig rig)
endif()

add_subdirectory(commands)
add_subdirectory(speed)
target_compile_definitions(allot_bench PRIVATE ALLOT_BENCH_DIR="${CMAKE_CURRENT_SOURCE_DIR}")  # for the Lua scripts
add_subdirectory(metering)
add_subdirectory(fairness)
add_subdirectory(fleet)
