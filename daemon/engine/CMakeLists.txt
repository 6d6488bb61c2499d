add_library(allot_engine STATIC
  activity.cpp adjustments.cpp audit.cpp bookkeeper.cpp counters.cpp drain.cpp engine.cpp evictor.cpp headroom.cpp
  key_keeper.cpp lanes.cpp lifecycle.cpp loan_ceilings.cpp loan_charges.cpp loans.cpp lost_endings.cpp operation.cpp quota_records.cpp
  quotas.cpp reaper.cpp recorder.cpp recount.cpp registry.cpp segment_plan.cpp sessions.cpp shards.cpp
  shares.cpp supply.cpp takeover.cpp thresholds.cpp wait_queue.cpp window_rewind.cpp windows.cpp)
target_sources(allot_engine PRIVATE growth.cpp key_archivist.cpp past_usage.cpp tables.cpp)
allot_export_headers(allot_engine PUBLIC)
target_link_libraries(allot_engine PUBLIC allot_shm allot_books allot_config allot_lending absl::btree PRIVATE spdlog::spdlog)
