find_package(rapidcheck REQUIRED)

allot_test(books_test
  SOURCES bucket_test.cpp ended_keys_test.cpp format_test.cpp snapshot_test.cpp
  LIBRARIES allot_ledger_search allot_crashable_disk rapidcheck fmt::fmt)
allot_test(search_test SOURCES search_test.cpp LIBRARIES allot_ledger_search allot_crashable_disk)
