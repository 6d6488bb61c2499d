if(NOT TARGET allot_fleet_rig)
  add_subdirectory(../../tests/system/fleet/rig rig)
endif()

add_executable(allot_bench_fleet main.cpp)
target_compile_options(allot_bench_fleet PRIVATE -O2)
target_link_libraries(allot_bench_fleet PRIVATE allot_client allot_fleet allot_fleet_rig)
