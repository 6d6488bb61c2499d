#include "billing/ingest/intake.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "billing/store/projection.hpp"

namespace allot::billing {
namespace {

constexpr std::size_t kCachedRecords = 127;
constexpr std::size_t kMaxCorrections = 100;  // of one event, as each reads all before it
constexpr std::size_t kMaxCachedDetailBytes = 512;

}  // namespace

Intake::Intake(FactLog& fact_log, Projection& projection, Position charged_through, ChargeSink sink)
    : fact_log_(fact_log),
      reader_(fact_log.reader()),
      hasher_(projection.hasher()),
      sink_(std::move(sink)),
      index_(projection.archive(), projection.limits().recent_identities),
      open_items_(hasher_),
      cache_(kCachedRecords),
      known_through_(fact_log.durable()) {
  Database& db = projection.db();
  each_recent_identity(db, std::bind_front(&KnownIdentities::add, &index_));
  open_items_.load(projection);
  to_retry_ = open_items_.all_awaiting();
  for (Rows row = db.query("SELECT quota, carried, window_end FROM carries"); row.next();)
    charger_.note_stored({std::string(row.text(0)), 0, std::string(row.text(1)), row.number(2)});
  const auto last_charge = static_cast<Position>(db.number("SELECT last_charge FROM progress"));
  if (last_charge != 0 && last_charge >= charged_through) read_again(charged_through, false);
  // The facts were salvaged or restored. New ones must not pass for charged.
  if (charged_through > known_through_) sink_({}, known_through_);
}

void Intake::read_again(Position from, bool index) {
  const Position through = fact_log_.durable();
  ChargeSums sums;
  FactRecord record;
  reader_ = fact_log_.reader();
  for (reader_.seek(from); reader_.next(record, through);) {
    if (index && !record.facts.empty())
      index_.add(record.position, hasher_.of_facts(record.tenant, record.facts));
    if (index) open_items_.apply(record);
    for (const Charge& charge : record.charges) {
      charger_.note_stored(charge);
      sums.add(charge);
    }
  }
  known_through_ = through;
  if (std::vector<Charge> charges = sums.charges(); !charges.empty()) sink_(std::move(charges), through);
}

void Intake::begin(std::shared_ptr<const Catalog> catalog, absl::Time now) {
  catalog_ = std::move(catalog);
  now_ = now;
  index_.follow_archive();
  if (!in_doubt_) return;
  try {
    fact_log_.repair();
    read_again(known_through_, true);
    to_retry_ = open_items_.all_awaiting();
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
  retry_corrections();
}

void Intake::resolve(const SetAside& item, const Resolution& resolution) {
  if (item.state != kWaiting || open_items_.find(item.id) != nullptr)
    note_resolution(item.tenant, item.id, resolution);
}

void Intake::note_resolution(std::string_view tenant, const std::string& id, const Resolution& resolution) {
  notes_.push_back(encode_resolution(tenant, id, resolution));
  open_items_.resolve(id, resolution.state);
}

void Intake::decide(Entry& entry, std::string_view actor) {
  const Event& event = entry.event;
  if (event.problem) return set_aside(entry, Verdict::invalid, event.problem, actor);
  // Identity comes first, so that a repeat gets the first result whatever the config has become.
  const std::uint64_t hash = hasher_.of_event(event.tenant, event.source, event.id);
  if (answer_if_known(entry, hash, actor) || answer_if_waiting(entry, hash, actor)) return;
  Candidate candidate{{.actor = actor}};
  Problem problem = prepare(event, candidate);
  if (!problem) return accept(entry, candidate, hash);
  if (problem.code == kUnknownOriginal) {
    entry.refuse(Verdict::accepted, {kUnknownOriginal, problem.message + "; it is applied when that comes"});
    if (keep(entry, actor, candidate.awaits)) return void(entry.event.problem = {});
    problem.message += "; too many corrections are waiting, so send it again once that has come";
    candidate.awaits.clear();
  }
  set_aside(entry, Verdict::invalid, std::move(problem), actor, candidate.awaits);
}

Problem Intake::prepare(const Event& event, Candidate& candidate) {
  if (Problem problem = stamp(event, *catalog_, now_, texts_, candidate.fact)) return problem;
  candidate.used_ns = candidate.fact.time_ns;
  return event.corrects.empty() ? Problem() : link_to_original(event, event.corrects, candidate);
}

bool Intake::answer_if_known(Entry& entry, std::uint64_t hash, std::string_view actor) {
  struct {
    bool known = false;
    bool is_charged_again = false;
    std::string_view actor;
    Entry& entry;
  } search{false, false, actor, entry};
  visit_candidates(entry.event.tenant, hash, [this, &search](const Fact& first, Place place) {
    const Event& event = search.entry.event;
    if (first.id != event.id || first.source != event.source) return;
    search.known = true;
    point_at(search.entry, place);
    search.entry.verdict = Verdict::duplicate;
    search.is_charged_again =
        event.forwarded && !event.charged_on.empty() && event.charged_on != charged_on(first);
    if (repeats(event, first)) return;
    set_aside(search.entry, Verdict::conflict,
              {"conflict", fmt::format("id \"{}\" from \"{}\" was first sent with {}", event.id, event.source,
                                       first_difference(event, first))},
              search.actor);
  });
  if (search.is_charged_again) note_second_charge(entry.event);
  return search.known;
}

// Or the tenant's credit would pay for the event twice.
void Intake::note_second_charge(const Event& event) {
  Entry& entry = own_entries_.emplace_back(Entry{.event = second_charge(event)});
  const std::uint64_t hash = hasher_.of_event(event.tenant, event.source, entry.event.id);
  Candidate candidate{{.actor = kDaemonActor}};
  if (!answer_if_known(entry, hash, kDaemonActor) && !prepare(entry.event, candidate))
    accept(entry, candidate, hash);
}

Problem Intake::link_to_original(const Event& event, std::string_view id, Candidate& candidate) {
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
  Problem problem{
      kUnknownOriginal,
      fmt::format(R"(it corrects "{}", which source "{}" has not sent for this tenant)", id, event.source)};
  candidate.awaits = id;
  std::string root;
  visit_candidates(event.tenant, hash, [&](const Fact& original, Place) {
    if (original.id != id || original.source != event.source) return;
    root = original.corrects;
    if (!root.empty()) return;
    problem = link(original, weight_of(original) + corrected_by, texts_, candidate.fact);
    candidate.used_ns = original.time_ns;
    if (original.meter != candidate.fact.meter) candidate.awaits.clear();
  });
  // To correct a correction is to correct its original.
  return root.empty() ? problem : link_to_original(event, root, candidate);
}

void Intake::accept(Entry& entry, const Candidate& candidate, std::uint64_t hash) {
  const Fact& fact = candidate.fact;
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
  std::ranges::move(open_items_.awaiting(hash), std::back_inserter(to_retry_));
  if (!fact.corrects.empty()) {
    const std::uint64_t original = hasher_.of_event(tenant, fact.source, fact.corrects);
    drafted_.emplace(IdentityHasher::of_corrections(original), ref);
    if (!fact.quantity.starts_with('-'))
      std::ranges::move(open_items_.awaiting(original), std::back_inserter(to_retry_));
  }
  const Meter& meter = *catalog_->meter(fact.meter);
  const bool already_charged =
      entry.event.forwarded || (fact.source == kLedgerSource && fact.corrects.empty());
  if (!meter.quota.empty() && !already_charged)
    draft.usage_by_quota[quota_for(meter.quota, tenant)].push_back(
        {candidate.used_ns / 1'000'000, weight_of(fact)});
  if (!catalog_->budget.empty() && !already_charged)
    charge_budget(draft, absl::FromUnixNanos(candidate.used_ns));
  entry.verdict = Verdict::accepted;
  point_at(entry, {ref, true});
}

// For the draft's last fact. What any other price comes to depends on the rest of the period, and is charged
// once the projection has the fact.
void Intake::charge_budget(Draft& draft, absl::Time used_at) {
  Fact& fact = draft.facts.back();
  const Price* const price = price_of(*catalog_->meter(fact.meter), draft.tenant, fact, used_at);
  if (price == nullptr || !price->is_flat() || (fact.aggregation != kSum && fact.aggregation != kCount))
    return;
  // The budget's window has turned since, so it cannot take the cost. A tenant's credit still pays for it.
  if (const Calendar calendar = catalog_->calendar_of(draft.tenant);
      calendar.period_of(absl::CivilDay(fact.hour.civil())) < calendar.period_at(now_)) {
    const std::int64_t now_ms = absl::ToUnixMillis(now_);
    const std::vector<QuotaLevel> levels =
        catalog_->levels_of(catalog_->tenants, quota_for(catalog_->budget, draft.tenant), now_ms);
    if (levels.empty() || !levels.front().window_end_ms(absl::ToUnixMillis(used_at), now_ms)) return;
  }
  const Decimal cost = catalog_->in_budget_units(weight_of(fact) * price->tiers[0].unit_price);
  fact.charged = texts_.keep(cost.text());
  draft.usage_by_quota[quota_for(catalog_->budget, draft.tenant)].push_back(
      {absl::ToUnixMillis(used_at), cost});
}

bool Intake::keep(Entry& entry, std::string_view actor, std::string_view awaits) {
  entry.set_aside = set_aside_id(entry);
  OpenItem item{.actor = std::string(actor),
                .kind = std::string(entry.verdict == Verdict::conflict ? kConflict : kDeadLetter),
                .waiting = entry.verdict == Verdict::accepted,
                .awaits = std::string(awaits)};
  // Nobody could send a commit again.
  const bool has_room =
      open_items_.has_room_for(item) || (entry.event.source == kLedgerSource && actor == kDaemonActor);
  const OpenItem* first = open_items_.find(entry.set_aside);
  if (first != nullptr && (!has_room || first->times >= kMaxRecordedRepeats)) return true;
  if (!has_room) {
    entry.set_aside.clear();
    return false;
  }
  item.bytes = notes_.emplace_back(encode_set_aside(entry, actor, awaits)).size();
  if (!awaits.empty()) item.text = entry.text;
  open_items_.add(entry.set_aside, std::move(item));
  return true;
}

void Intake::set_aside(Entry& entry, Verdict verdict, Problem problem, std::string_view actor,
                       std::string_view awaits) {
  entry.refuse(verdict, std::move(problem));
  if (!keep(entry, actor, awaits))
    entry.event.problem.message += "; it is not kept, as too many from this producer await review";
}

void Intake::point_at(Entry& entry, Place place) {
  entry.fact = place.ref;
  if (place.in_draft) awaiting_position_.push_back(&entry);
}

void Intake::visit_candidates(std::string_view tenant, std::uint64_t hash, const FactVisitor& visit) {
  for (const Position position : index_.candidates(hash)) {
    const FactRecord& record = stored(position);
    if (record.tenant != tenant) continue;
    for (std::uint32_t i = 0; i < record.facts.size(); ++i) visit(record.facts[i], {{position, i}});
  }
  for (auto [at, end] = drafted_.equal_range(hash); at != end; ++at) {
    const Draft& draft = drafts_[at->second.position];
    if (draft.tenant == tenant) visit(draft.facts[at->second.index], {at->second, true});
  }
}

const FactRecord& Intake::stored(Position position) {
  FactRecord& record = cache_[position % kCachedRecords];
  if (record.position != position) {
    record.position = 0;  // in case the read throws
    reader_.read_at(position, record);
  }
  return record;
}

void Intake::write_group() {
  std::vector<std::string> records;
  std::vector<Charge> charges;
  for (const Draft& draft : drafts_) {
    const std::size_t first_charge = charges.size();
    for (const auto& [quota, usage] : draft.usage_by_quota)
      charger_.charge(catalog_->levels_of(catalog_->tenants, quota, absl::ToUnixMillis(now_)), usage,
                      absl::ToUnixMillis(now_), charges);
    records.push_back(encode_facts(draft.tenant, draft.facts, std::span(charges).subspan(first_charge)));
  }
  std::ranges::move(notes_, std::back_inserter(records));
  if (records.empty()) return;

  const std::vector<Position> positions = fact_log_.append(records, now_);
  known_through_ = positions.back() + 1;
  for (std::size_t i = 0; i < drafts_.size(); ++i) {
    index_.add(positions[i], hasher_.of_facts(drafts_[i].tenant, drafts_[i].facts));
  }
  for (Entry* entry : awaiting_position_) entry->fact.position = positions[entry->fact.position];
  for (const Charge& charge : charges) charger_.note_stored(charge);
  if (!charges.empty()) sink_(std::move(charges), known_through_);
}

std::optional<std::string> Intake::commit() {
  try {
    if (!failure_) {
      retry_corrections();
      write_group();
    }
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
  charger_.end_group(absl::ToUnixMillis(now_));
  open_items_.end_group(!failure_);
  entries_.clear();
  own_entries_.clear();
  awaiting_position_.clear();
  drafts_.clear();
  open_drafts_.clear();
  drafted_.clear();
  notes_.clear();
  texts_.clear();
  return std::exchange(failure_, std::nullopt);
}

}  // namespace allot::billing
