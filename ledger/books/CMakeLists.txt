add_library(allot_books STATIC
  books.cpp checkpoint.cpp decoder.cpp encoder.cpp ended_keys.cpp file_index.cpp history.cpp index.cpp index_file.cpp
  overrides.cpp raised_thresholds.cpp refusal_counts.cpp sealing.cpp search.cpp snapshot.cpp story.cpp)
allot_export_headers(allot_books PUBLIC)
target_link_libraries(allot_books PUBLIC allot_log allot_crypto Boost::headers absl::flat_hash_map absl::flat_hash_set
                                         absl::btree absl::inlined_vector absl::function_ref PRIVATE fmt::fmt)
