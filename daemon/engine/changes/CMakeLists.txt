allot_library(allot_engine_changes
  FOLDERS allot_engine_allowance
  PACKAGES fmt::fmt)
