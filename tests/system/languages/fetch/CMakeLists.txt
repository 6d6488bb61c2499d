# A user's project, for install_test.cpp.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C)

include(FetchContent)
FetchContent_Declare(allot GIT_REPOSITORY ${URL} GIT_TAG pinned)
FetchContent_MakeAvailable(allot)

add_executable(in_c in_c.c)
target_link_libraries(in_c PRIVATE allot::client)
add_subdirectory(cpp)
