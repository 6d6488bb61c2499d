// Goes round the segment at a bounded pace and puts right what a stray write has changed. It also keeps each
// record's version base fresh, and a bound on all versions in the ledger.
#pragma once

#include "daemon/engine/changes/registry.hpp"

namespace allot::engine {

class Audit {
 public:
  Audit(Context& context, Journals& journals, const Counters& counters, Quotas& quotas, Recount& recount)
      : context_(context), journals_(journals), counters_(counters), quotas_(quotas), recount_(recount) {}

  void run();
  void track_version(std::uint32_t quota);
  void cover_version(std::uint64_t version);
  // No quota has shown a version above this, even in a segment that was lost.
  [[nodiscard]] std::uint64_t version_ceiling() const;

 private:
  void check_some_quotas();
  void check_header_and_journals();
  void check(std::uint32_t quota);
  void check_bucket(std::uint32_t quota);

  Context& context_;
  Journals& journals_;
  const Counters& counters_;
  Quotas& quotas_;
  Recount& recount_;
  std::uint32_t next_ = 0;
  std::uint64_t covered_ = 0;
  std::vector<std::uint32_t> suspects_;
  Every cycle_{500};
  Every recounts_{100};
};

}  // namespace allot::engine
