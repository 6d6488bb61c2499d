add_library(allot_lending STATIC bound.cpp pool.cpp pool_thresholds.cpp)
allot_export_headers(allot_lending PUBLIC)
target_link_libraries(allot_lending PUBLIC allot_books allot_config)
