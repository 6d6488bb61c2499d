find_package(GTest REQUIRED)
include(GoogleTest)
find_file(ALLOT_FAKETIME libfaketimeMT.so.1 PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} /usr/lib64 /usr/lib PATH_SUFFIXES faketime)

# Each line is a test's name and the targets that it needs, so that `./dev test -R` can build only those.
set(test_targets ${PROJECT_BINARY_DIR}/test_targets.txt CACHE INTERNAL "")
file(WRITE ${test_targets} "")
function(allot_test_needs test)
  list(JOIN ARGN " " targets)
  file(APPEND ${test_targets} "${test} ${targets}\n")
endfunction()

# allot_test(NAME SOURCES a.cpp ... LIBRARIES target ...)
function(allot_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  allot_export_headers(${name} PRIVATE)
  # Optimising test bodies costs more build time than it saves.
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE ALLOT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
  foreach(source IN LISTS arg_SOURCES)
    file(READ ${source} text)
    string(REGEX MATCHALL "\n[A-Z_]*(TEST|TEST_[FP]|PROP)\\([A-Za-z0-9_]+,[ \n]+[A-Za-z0-9_]+" tests "${text}")
    list(TRANSFORM tests REPLACE ".*\\((.*),[ \n]+(.*)" "\\1.\\2 ${name}\n")
    file(APPEND ${test_targets} ${tests})
  endforeach()
endfunction()

foreach(folder IN ITEMS support unit/base unit/shm unit/client unit/ledger/log unit/ledger/crypto unit/ledger/quota
                        unit/billing unit/daemon/clock unit/daemon/config unit/daemon/engine unit/daemon/metering sim
                        system fuzz)
  add_subdirectory(${folder})
endforeach()
