allot_library(allot_metering_queue OPTIMIZE -O1
  FOLDERS allot_clock allot_config
  PACKAGES fmt::fmt)
