allot_library(allot_engine_drain
  FOLDERS allot_engine_changes)
