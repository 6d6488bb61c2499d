find_package(rapidcheck REQUIRED)

allot_test(books_test SOURCES format_test.cpp LIBRARIES allot_books rapidcheck fmt::fmt)
