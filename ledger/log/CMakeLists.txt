pkg_check_modules(uring REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

add_library(allot_log STATIC
  backup.cpp compressor.cpp contents.cpp cursor.cpp file.cpp format.cpp lock.cpp prune.cpp reader.cpp recover.cpp
  salvage.cpp scanner.cpp survey.cpp writer.cpp posix_disk.cpp pwrite_disk.cpp uring_disk.cpp)
set_target_properties(allot_log PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
allot_export_headers(allot_log PUBLIC)
target_link_libraries(allot_log PRIVATE Boost::headers fmt::fmt PkgConfig::uring PkgConfig::xxhash PkgConfig::zstd Threads::Threads)
