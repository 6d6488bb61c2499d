add_library(allot_clock STATIC wall_clock.cpp)
allot_export_headers(allot_clock PUBLIC)
target_link_libraries(allot_clock PUBLIC absl::time PRIVATE allot_text spdlog::spdlog)
