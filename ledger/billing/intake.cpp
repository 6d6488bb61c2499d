#include "ledger/billing/intake.hpp"

#include <fmt/core.h>

#include "ledger/billing/projection.hpp"
#include "ledger/billing/set_aside.hpp"

namespace allot::billing {
namespace {

constexpr std::size_t kCachedRecords = 127;
constexpr std::size_t kMaxCorrections = 100;  // of one event, as each reads all before it
constexpr std::size_t kMaxCachedDetailBytes = 512;

}  // namespace

Intake::Intake(Journal& journal, Projection& projection, Position charged_through, ChargeSink sink)
    : journal_(journal),
      reader_(journal.reader()),
      hasher_{journal.id()},
      sink_(std::move(sink)),
      cache_(kCachedRecords),
      known_through_(journal.durable()) {
  projection.load_identities(index_);
  Position last_charge = 0;
  for (auto row = projection.db().query("SELECT quota, carried, position FROM carries"); row.next();) {
    carried_[std::string(row.text(0))] = Decimal::of(row.text(1));
    last_charge = std::max<Position>(last_charge, row.number(2));
  }
  if (last_charge != 0 && last_charge >= charged_through) read_again(charged_through, false);
  // The facts were salvaged or restored. New ones must not pass for charged.
  if (charged_through > known_through_) sink_({}, known_through_);
}

void Intake::read_again(Position from, bool index) {
  const Position through = journal_.durable();
  std::map<std::string, Decimal> units;
  Record record;
  reader_ = journal_.reader();
  for (reader_.seek(from); reader_.next(record, through);) {
    if (index && !record.facts.empty())
      index_.add(record.position, hasher_.of_facts(record.tenant, record.facts));
    for (const Charge& charge : record.charges) {
      carried_[charge.quota] = Decimal::of(charge.carried);
      units[charge.quota] += charge.units;
    }
  }
  known_through_ = through;
  std::vector<Charge> charges;
  charges.reserve(units.size());
  for (const auto& [quota, sum] : units) charges.push_back({quota, sum.saturated_whole()});
  if (!charges.empty()) sink_(std::move(charges), through);
}

void Intake::begin(std::shared_ptr<const Catalog> catalog, absl::Time now) {
  catalog_ = std::move(catalog);
  now_ = now;
  if (!in_doubt_) return;
  try {
    journal_.repair();
    read_again(known_through_, true);
    in_doubt_ = false;
  } catch (const std::exception& error) {
    failure_ = error.what();
  }
}

void Intake::add(Entry& entry, std::string_view actor) {
  entries_.push_back(&entry);
  if (failure_) return;
  try {
    decide(entry, actor);
  } catch (const std::exception& error) {
    // An unreadable record hides only the identities in it.
    entry.refuse(Verdict::unavailable, {"storage", error.what()});
  }
}

void Intake::decide(Entry& entry, std::string_view actor) {
  const Event& event = entry.event;
  if (event.problem) return set_aside(entry, Verdict::invalid, event.problem, actor);
  // Identity comes first, so that a repeat gets the first result whatever the config has become.
  const std::uint64_t hash = hasher_.of_event(event.tenant, event.source, event.id);
  if (answer_if_known(entry, hash, actor)) return;
  Fact fact{.actor = actor};
  Problem problem = stamp(event, *catalog_, now_, texts_, fact);
  if (!problem && !event.corrects.empty()) problem = link_to_original(event, event.corrects, fact);
  if (problem) return set_aside(entry, Verdict::invalid, std::move(problem), actor);
  accept(entry, fact, hash);
}

bool Intake::answer_if_known(Entry& entry, std::uint64_t hash, std::string_view actor) {
  struct {
    bool known = false;
    std::string_view actor;
    Entry& entry;
  } search{false, actor, entry};
  visit_candidates(entry.event.tenant, hash, [this, &search](const Fact& first, Place place) {
    const Event& event = search.entry.event;
    if (first.id != event.id || first.source != event.source) return;
    search.known = true;
    point_at(search.entry, place);
    search.entry.verdict = Verdict::duplicate;
    if (repeats(event, first)) return;
    set_aside(search.entry, Verdict::conflict,
              {"conflict", fmt::format("id \"{}\" from \"{}\" was first sent with {}", event.id, event.source,
                                       first_difference(event, first))},
              search.actor);
  });
  return search.known;
}

Problem Intake::link_to_original(const Event& event, std::string_view id, Fact& fact) {
  const std::uint64_t hash = hasher_.of_event(event.tenant, event.source, id);
  Decimal corrected_by;
  std::size_t corrections = 0;
  visit_candidates(event.tenant, IdentityHasher::of_corrections(hash), [&](const Fact& earlier, Place) {
    if (earlier.corrects != id || earlier.source != event.source) return;
    corrected_by += Decimal::of(earlier.quantity);
    ++corrections;
  });
  if (corrections >= kMaxCorrections)
    return {"invalid_correction", fmt::format("an event may have {} corrections", kMaxCorrections)};
  Problem problem{"unknown_original",
                  fmt::format("it corrects \"{}\", which source \"{}\" has not sent for this "
                              "tenant; retry once it has",
                              id, event.source)};
  std::string root;
  visit_candidates(event.tenant, hash, [&](const Fact& original, Place) {
    if (original.id != id || original.source != event.source) return;
    root = original.corrects;
    if (root.empty()) problem = link(original, weight_of(original) + corrected_by, texts_, fact);
  });
  // To correct a correction is to correct its original.
  return root.empty() ? problem : link_to_original(event, root, fact);
}

void Intake::accept(Entry& entry, const Fact& fact, std::uint64_t hash) {
  const std::string_view tenant = entry.event.tenant;
  const auto [open, is_first] = open_drafts_.try_emplace(tenant, drafts_.size());
  if (is_first) drafts_.push_back({.tenant = tenant});
  Draft& draft = drafts_[open->second];
  const FactRef ref{open->second, static_cast<std::uint32_t>(draft.facts.size())};
  draft.facts.push_back(fact);
  // Finding a repeat reads its whole record, so records stay small.
  if (draft.facts.size() == kMaxFactsPerRecord || fact.details.size() > kMaxCachedDetailBytes)
    open_drafts_.erase(open);

  drafted_.emplace(hash, ref);
  if (!fact.corrects.empty()) {
    drafted_.emplace(IdentityHasher::of_corrections(hasher_.of_event(tenant, fact.source, fact.corrects)),
                     ref);
  }
  const Meter& meter = *catalog_->meter(fact.meter);
  const bool already_charged =
      entry.event.forwarded || (fact.source == kLedgerSource && fact.corrects.empty());
  if (!meter.quota.empty() && !already_charged)
    draft.usage_by_quota[meter.quota_of(tenant)] += weight_of(fact);
  entry.verdict = Verdict::accepted;
  point_at(entry, {ref, true});
}

void Intake::set_aside(Entry& entry, Verdict verdict, Problem problem, std::string_view actor) {
  entry.refuse(verdict, std::move(problem));
  entry.set_aside = set_aside_id(entry);
  notes_.push_back(encode_set_aside(entry, actor));
}

void Intake::point_at(Entry& entry, Place place) {
  entry.fact = place.ref;
  if (place.in_draft) awaiting_position_.push_back(&entry);
}

void Intake::visit_candidates(std::string_view tenant, std::uint64_t hash, const FactVisitor& visit) {
  for (const Position position : index_.candidates(hash)) {
    const Record& record = stored(position);
    if (record.tenant != tenant) continue;
    for (std::uint32_t i = 0; i < record.facts.size(); ++i) visit(record.facts[i], {{position, i}});
  }
  for (auto [at, end] = drafted_.equal_range(hash); at != end; ++at) {
    const Draft& draft = drafts_[at->second.position];
    if (draft.tenant == tenant) visit(draft.facts[at->second.index], {at->second, true});
  }
}

const Record& Intake::stored(Position position) {
  Record& record = cache_[position % kCachedRecords];
  if (record.position != position) {
    record.position = 0;  // in case the read throws
    reader_.read_at(position, record);
  }
  return record;
}

void Intake::write_group() {
  std::vector<std::string> records;
  std::vector<Charge> charges;
  std::map<std::string, Decimal> carried;
  for (const Draft& draft : drafts_) {
    const std::size_t first_charge = charges.size();
    for (const auto& [quota, usage] : draft.usage_by_quota) {
      Decimal& carry = carried.try_emplace(quota, carried_[quota]).first->second;
      const Decimal whole = (carry + usage).floor();
      carry += usage - whole;
      charges.push_back({quota, whole.saturated_whole(), carry.text()});
    }
    records.push_back(encode_facts(draft.tenant, draft.facts, std::span(charges).subspan(first_charge)));
  }
  std::ranges::move(notes_, std::back_inserter(records));
  if (records.empty()) return;

  const std::vector<Position> positions = journal_.append(records, now_);
  known_through_ = positions.back() + 1;
  for (std::size_t i = 0; i < drafts_.size(); ++i) {
    index_.add(positions[i], hasher_.of_facts(drafts_[i].tenant, drafts_[i].facts));
  }
  for (Entry* entry : awaiting_position_) entry->fact.position = positions[entry->fact.position];
  for (auto& [quota, carry] : carried) carried_[quota] = std::move(carry);
  if (!charges.empty()) sink_(std::move(charges), known_through_);
}

std::optional<std::string> Intake::commit() {
  try {
    if (!failure_) write_group();
  } catch (const std::exception& error) {
    failure_ = error.what();
    in_doubt_ = true;
  }
  for (Entry* entry : failure_ ? entries_ : std::vector<Entry*>()) {
    entry->refuse(Verdict::unavailable,
                  {"storage", "it may not have been stored, so send it again: " + *failure_});
    entry->fact = {};
    entry->set_aside.clear();
  }
  entries_.clear();
  awaiting_position_.clear();
  drafts_.clear();
  open_drafts_.clear();
  drafted_.clear();
  notes_.clear();
  texts_.clear();
  return std::exchange(failure_, std::nullopt);
}

}  // namespace allot::billing
