allot_library(allot_ledger_crypto
  FOLDERS allot_ledger_disk
  PACKAGES Boost::headers OpenSSL::Crypto absl::strings fmt::fmt)
