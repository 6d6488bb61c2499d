allot_test(shm_test SOURCES operations_test.cpp words_test.cpp LIBRARIES allot_shm_ops)
