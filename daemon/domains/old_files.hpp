// Prunes and compresses one domain's ledger. The two may not run at once, so they are one chore.
#pragma once

#include "daemon/runtime/core.hpp"
#include "ledger/upkeep/compressor.hpp"

namespace allot::domains {

class OldFiles {
 public:
  explicit OldFiles(core::Core& core) : core_(core), compressor_(core.ledger_dir()) {}

  // Once a second.
  void tend();

 private:
  void prune(const config::LedgerSettings& settings);
  void compress();

  core::Core& core_;
  log::Compressor compressor_;
  std::chrono::steady_clock::time_point compress_from_;
};

}  // namespace allot::domains
