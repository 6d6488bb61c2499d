add_library(allot_lending STATIC pool.cpp)
allot_export_headers(allot_lending PUBLIC)
target_link_libraries(allot_lending PUBLIC allot_config)
