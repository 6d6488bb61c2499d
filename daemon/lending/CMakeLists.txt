allot_library(allot_lending
  FOLDERS allot_config allot_ledger_quota)
