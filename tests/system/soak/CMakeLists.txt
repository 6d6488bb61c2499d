add_library(allot_soak_clock MODULE preloaded_clock.cpp)
target_link_libraries(allot_soak_clock PRIVATE ${CMAKE_DL_LIBS})

add_executable(allot_soak totals.cpp drift.cpp main.cpp rig.cpp traffic.cpp)
allot_export_headers(allot_soak PRIVATE)
add_dependencies(allot_soak allot_soak_clock)
target_compile_definitions(allot_soak PRIVATE ALLOT_SOAK_CLOCK="$<TARGET_FILE:allot_soak_clock>")
target_compile_options(allot_soak PRIVATE -O0)
target_link_libraries(allot_soak PRIVATE allot_test_support allot_client allot_ledger_crypto absl::time CLI11::CLI11 fmt::fmt PkgConfig::httplib)

# A sanitizer's runtime must be the first library, so it cannot have the clock preloaded.
if(NOT ALLOT_SANITIZE)
  add_test(NAME Soak.AShortOneLeavesTheBooksExact COMMAND allot_soak 0.3 --tenants 200 --rate 2000)
  add_test(NAME Soak.NoticesAStrayCommit COMMAND allot_soak 0.05 --tenants 5 --rate 200 --cheat)
  set_tests_properties(Soak.NoticesAStrayCommit PROPERTIES PASS_REGULAR_EXPRESSION "FAULT: t0 used")
  set_tests_properties(Soak.AShortOneLeavesTheBooksExact Soak.NoticesAStrayCommit PROPERTIES TIMEOUT 300)
  allot_test_needs(Soak.AShortOneLeavesTheBooksExact allot_soak)
  allot_test_needs(Soak.NoticesAStrayCommit allot_soak)
endif()
