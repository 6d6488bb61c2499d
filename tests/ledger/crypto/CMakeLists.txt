allot_test(crypto_test SOURCES keyring_test.cpp LIBRARIES allot_crypto)
