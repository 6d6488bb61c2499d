allot_test(text_test SOURCES table_reader_test.cpp units_test.cpp LIBRARIES allot_base_table)
