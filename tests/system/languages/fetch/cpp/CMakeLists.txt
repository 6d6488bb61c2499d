enable_language(CXX)
add_executable(first ${FIRST}/first.cpp)
target_link_libraries(first PRIVATE allot::client)
