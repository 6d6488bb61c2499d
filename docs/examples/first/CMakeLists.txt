cmake_minimum_required(VERSION 3.25)
project(first LANGUAGES CXX)

find_package(allot REQUIRED)
add_executable(first first.cpp)
target_link_libraries(first PRIVATE allot::client)
