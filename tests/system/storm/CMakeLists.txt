add_executable(allot_storm audit.cpp director.cpp keeper.cpp main.cpp plan.cpp worker.cpp)
allot_export_headers(allot_storm PRIVATE)
target_link_libraries(allot_storm PRIVATE allot_test_support allot_client allot_control allot_ledger_search fmt::fmt)
# Less time in the storm's own code means more kills inside the library's.
target_compile_options(allot_storm PRIVATE $<$<CONFIG:Release>:-O1>)

add_test(NAME Storm.AShortOneLeavesTheBooksExact COMMAND allot_storm --client-kills 2000 --daemon-kills 20)
add_test(NAME Storm.NoticesAStrayCommit COMMAND allot_storm --client-kills 1 --daemon-kills 0 --cheat)
set_tests_properties(Storm.NoticesAStrayCommit PROPERTIES PASS_REGULAR_EXPRESSION "FAULT: pool/a/x: the clients left a balance")
set_tests_properties(Storm.AShortOneLeavesTheBooksExact Storm.NoticesAStrayCommit PROPERTIES TIMEOUT 300)
allot_test_needs(Storm.AShortOneLeavesTheBooksExact allot_storm)
allot_test_needs(Storm.NoticesAStrayCommit allot_storm)
