cmake_minimum_required(VERSION 3.25)
project(storage LANGUAGES CXX)

find_package(allot REQUIRED)
add_executable(storage storage.cpp)
target_link_libraries(storage PRIVATE allot::client)
