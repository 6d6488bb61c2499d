add_library(allot_fleet_rig STATIC members.cpp relay.cpp)
allot_export_headers(allot_fleet_rig PUBLIC)
target_compile_options(allot_fleet_rig PRIVATE -O0)
target_link_libraries(allot_fleet_rig PUBLIC allot_harness fmt::fmt Threads::Threads)
