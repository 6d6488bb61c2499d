#pragma once

// Decides what each event is, and makes the decisions durable a group at a time. For one thread.
//
// 1. Between groups, the index knows exactly the facts that are durable, unless an append has failed.
// 2. After a failed append nothing is decided until the log has been repaired and read again.
// 3. No verdict stands until `commit` has returned.
// 4. A correction that is set aside for want of its original, or of enough to refund, is tried again whenever
//    that event comes or rises, and after a start or a repair, since a group may be stored in part.

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "billing/facts/entry.hpp"
#include "billing/ingest/known_identities.hpp"
#include "billing/ingest/open_items.hpp"
#include "billing/pricing/charges.hpp"
#include "billing/pricing/stamp.hpp"
#include "billing/store/fact_log.hpp"

namespace allot::billing {

class Projection;

class Intake {
 public:
  // Is given what durable facts add to quotas, in the log's order, and the position that this reaches.
  using ChargeSink = std::function<void(std::vector<Charge> charges, Position through)>;

  // The projection must have caught up. Charges from `charged_through` on go to the sink again.
  Intake(FactLog& fact_log, Projection& projection, Position charged_through, ChargeSink sink);

  void begin(std::shared_ptr<const Catalog> catalog, absl::Time now);
  // The entry and `actor` must stay in place until `commit`.
  void add(Entry& entry, std::string_view actor);
  // Does nothing if the item was waiting and has been applied meanwhile.
  void resolve(const SetAside& item, const Resolution& resolution);
  // Gives the group an empty record, to learn whether a disk that failed works again.
  void add_probe() { notes_.push_back(encode_facts("", {}, {})); }
  // If the group cannot be made durable, each of its entries is `unavailable`, and the reason is returned.
  std::optional<std::string> commit();

 private:
  static constexpr std::string_view kUnknownOriginal = "unknown_original";

  // A record of this group.
  struct Draft {
    std::string_view tenant;
    std::vector<Fact> facts;
    std::map<std::string, std::vector<TimedUsage>> usage_by_quota;
  };
  // Where a fact is: `position` counts drafts while `in_draft`.
  struct Place {
    FactRef ref;
    bool in_draft = false;
  };
  // A fact that is yet to be accepted.
  struct Candidate {
    Fact fact;
    std::int64_t used_ns = 0;  // for a correction, its original's time
    std::string awaits;        // if it was refused: the event that may yet let it in
  };
  using FactVisitor = std::function<void(const Fact&, Place)>;

  void decide(Entry& entry, std::string_view actor);
  bool answer_if_known(Entry& entry, std::uint64_t hash, std::string_view actor);
  bool answer_if_waiting(Entry& entry, std::uint64_t hash, std::string_view actor);
  void note_second_charge(const Event& event);
  Problem prepare(const Event& event, Candidate& candidate);
  Problem link_to_original(const Event& event, std::string_view id, Candidate& candidate);
  void accept(Entry& entry, const Candidate& candidate, std::uint64_t hash);
  void charge_budget(Draft& draft, absl::Time used_at);
  // Returns false if the producer has no room for it.
  bool keep(Entry& entry, std::string_view actor, std::string_view awaits);
  void set_aside(Entry& entry, Verdict verdict, Problem problem, std::string_view actor,
                 std::string_view awaits = {});
  void retry_corrections();
  void retry(const std::string& id, Entry& entry);
  void note_resolution(std::string_view tenant, const std::string& id, const Resolution& resolution);
  void point_at(Entry& entry, Place place);
  void visit_candidates(std::string_view tenant, std::uint64_t hash, const FactVisitor& visit);
  const FactRecord& stored(Position position);
  void write_group();
  void read_again(Position from, bool index);

  FactLog& fact_log_;
  RecordReader reader_;
  const IdentityHasher hasher_;
  const ChargeSink sink_;
  KnownIdentities index_;
  Charger charger_;
  OpenItems open_items_;
  EventParser parser_;
  std::vector<FactRecord> cache_;
  Position known_through_;
  bool in_doubt_ = false;
  std::vector<std::string> to_retry_;  // ids of open items

  std::shared_ptr<const Catalog> catalog_;
  absl::Time now_;
  std::optional<std::string> failure_;
  std::vector<Entry*> entries_;
  std::deque<Entry> own_entries_;
  std::vector<Entry*> awaiting_position_;
  std::vector<Draft> drafts_;
  std::unordered_map<std::string_view, std::size_t> open_drafts_;  // by tenant
  std::unordered_multimap<std::uint64_t, FactRef> drafted_;
  std::vector<std::string> notes_;
  TextStore texts_;
};

}  // namespace allot::billing
