add_library(allot_core STATIC
  core.cpp fault_guard.cpp indexer.cpp life_sign.cpp memory_limit.cpp segment_file.cpp shortages.cpp)
allot_export_headers(allot_core PUBLIC)
target_link_libraries(allot_core PUBLIC allot_clock allot_engine Threads::Threads PRIVATE spdlog::spdlog)
