#pragma once

// Decides what each event is, and makes the decisions durable a group at a time. For one thread.
//
// 1. Between groups, the index knows exactly the facts that are durable, unless an append has failed.
// 2. After a failed append nothing is decided until the log has been repaired and read again.
// 3. No verdict stands until `commit` has returned.

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "ledger/billing/entry.hpp"
#include "ledger/billing/identity_index.hpp"
#include "ledger/billing/journal.hpp"
#include "ledger/billing/stamp.hpp"

namespace allot::billing {

class Projection;

class Intake {
 public:
  // Is given what durable facts add to quotas, in the log's order, and the position that this reaches.
  using ChargeSink = std::function<void(std::vector<Charge> charges, Position through)>;

  // The projection must have caught up. Charges from `charged_through` on go to the sink again.
  Intake(Journal& journal, Projection& projection, Position charged_through, ChargeSink sink);

  void begin(std::shared_ptr<const Catalog> catalog, absl::Time now);
  // The entry and `actor` must stay in place until `commit`.
  void add(Entry& entry, std::string_view actor);
  // Gives the group an empty record, to learn whether a disk that failed works again.
  void add_probe() { notes_.push_back(encode_facts("", {}, {})); }
  // If the group cannot be made durable, each of its entries is `unavailable`, and the reason is returned.
  std::optional<std::string> commit();

 private:
  // A record of this group.
  struct Draft {
    std::string_view tenant;
    std::vector<Fact> facts;
    std::map<std::string, Decimal> usage_by_quota;
  };
  // Where a fact is: `position` counts drafts while `in_draft`.
  struct Place {
    FactRef ref;
    bool in_draft = false;
  };
  using FactVisitor = std::function<void(const Fact&, Place)>;

  void decide(Entry& entry, std::string_view actor);
  bool answer_if_known(Entry& entry, std::uint64_t hash, std::string_view actor);
  Problem link_to_original(const Event& event, std::string_view id, Fact& fact);
  void accept(Entry& entry, const Fact& fact, std::uint64_t hash);
  void set_aside(Entry& entry, Verdict verdict, Problem problem, std::string_view actor);
  void point_at(Entry& entry, Place place);
  void visit_candidates(std::string_view tenant, std::uint64_t hash, const FactVisitor& visit);
  const Record& stored(Position position);
  void write_group();
  void read_again(Position from, bool index);

  Journal& journal_;
  RecordReader reader_;
  const IdentityHasher hasher_;
  const ChargeSink sink_;
  IdentityIndex index_;
  std::map<std::string, Decimal> carried_;  // by quota
  std::vector<Record> cache_;
  Position known_through_;
  bool in_doubt_ = false;

  std::shared_ptr<const Catalog> catalog_;
  absl::Time now_;
  std::optional<std::string> failure_;
  std::vector<Entry*> entries_;
  std::vector<Entry*> awaiting_position_;
  std::vector<Draft> drafts_;
  std::unordered_map<std::string_view, std::size_t> open_drafts_;  // by tenant
  std::unordered_multimap<std::uint64_t, FactRef> drafted_;
  std::vector<std::string> notes_;
  TextStore texts_;
};

}  // namespace allot::billing
