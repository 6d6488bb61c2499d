find_package(nlohmann_json REQUIRED)
find_library(ALLOT_LIBCSV csv REQUIRED)

add_library(allot_text STATIC
  csv_format.cpp json_lines_format.cpp line_reader.cpp number.cpp printable.cpp table_reader.cpp units.cpp)
allot_export_headers(allot_text PUBLIC)
target_link_libraries(allot_text
  PUBLIC fmt::fmt
  PRIVATE absl::strings absl::time nlohmann_json::nlohmann_json ${ALLOT_LIBCSV})
