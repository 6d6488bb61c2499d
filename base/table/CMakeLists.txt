allot_library(allot_base_table
  FOLDERS allot_base_text
  PACKAGES ${ALLOT_LIBCSV} ZLIB::ZLIB absl::strings fmt::fmt nlohmann_json::nlohmann_json)
