find_package(OpenSSL 3 REQUIRED GLOBAL)

add_library(allot_crypto STATIC digest.cpp keyring.cpp)
allot_export_headers(allot_crypto PUBLIC)
target_link_libraries(allot_crypto PUBLIC allot_log PRIVATE OpenSSL::Crypto absl::strings fmt::fmt)
