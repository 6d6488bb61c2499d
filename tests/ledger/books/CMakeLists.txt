find_package(rapidcheck REQUIRED)

allot_test(books_test SOURCES format_test.cpp LIBRARIES allot_books rapidcheck fmt::fmt)
allot_test(search_test SOURCES search_test.cpp LIBRARIES allot_books allot_crashable_disk)
