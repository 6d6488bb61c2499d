// The thread that keeps the ledger's index up to date. It reads only files, and shares nothing with the
// engine.
#pragma once

#include <thread>

#include "ledger/search/index.hpp"

namespace allot::core {

class Indexer {
 public:
  // The ledger must have been recovered.
  Indexer(const std::string& ledger_dir, ledger::Keys keys);

  [[nodiscard]] ledger::Index& index() { return index_; }

 private:
  void run(const std::stop_token& stop);

  ledger::Index index_;
  std::jthread thread_;
};

}  // namespace allot::core
