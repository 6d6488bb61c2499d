find_package(GTest REQUIRED)
include(GoogleTest)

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
endfunction()

add_subdirectory(ledger/log)
add_subdirectory(daemon/config)
add_subdirectory(ledger/text)
add_subdirectory(ledger/billing)
