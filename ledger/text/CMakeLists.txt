find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_library(ALLOT_LIBCSV csv REQUIRED)

add_library(allot_text STATIC
  csv_format.cpp edit_distance.cpp gunzip.cpp input_file.cpp json_lines_format.cpp line_reader.cpp number.cpp
  printable.cpp table_reader.cpp time_zone.cpp units.cpp)
allot_export_headers(allot_text PUBLIC)
target_link_libraries(allot_text
  PUBLIC absl::time fmt::fmt
  PRIVATE absl::strings nlohmann_json::nlohmann_json ${ALLOT_LIBCSV} ZLIB::ZLIB)
