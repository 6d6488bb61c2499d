allot_test(shm_test SOURCES words_test.cpp LIBRARIES allot_shm)
