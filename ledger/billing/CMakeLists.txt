# SQLCipher is SQLite with page encryption. With no key it reads and writes plain SQLite files.
pkg_check_modules(sqlcipher REQUIRED IMPORTED_TARGET sqlcipher)
pkg_check_modules(simdjson REQUIRED IMPORTED_TARGET simdjson)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

add_library(allot_billing STATIC
  account.cpp adjustments.cpp audit.cpp calendar.cpp catalog.cpp charges.cpp currency.cpp database.cpp decimal.cpp
  draft.cpp event.cpp event_parser.cpp explanation.cpp export_csv.cpp export_html.cpp identity_archive.cpp
  identity_file.cpp identity_index.cpp intake.cpp intake_retries.cpp invoice.cpp journal.cpp json_text.cpp
  known_identities.cpp measure.cpp open_items.cpp price.cpp price_history.cpp price_recorder.cpp projection.cpp
  rating.cpp record.cpp reports.cpp schedule.cpp set_aside.cpp splitter.cpp stamp.cpp tenant_usage.cpp)
set_target_properties(allot_billing PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(allot_billing PRIVATE $<$<CONFIG:Release>:-O2>)  # -O3 is slower to build
allot_export_headers(allot_billing PUBLIC)
target_link_libraries(allot_billing
  PUBLIC allot_log allot_crypto absl::time Boost::headers
  PRIVATE absl::strings fmt::fmt PkgConfig::simdjson PkgConfig::sqlcipher PkgConfig::xxhash)
