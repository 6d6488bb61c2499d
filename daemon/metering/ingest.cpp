#include "daemon/metering/ingest.hpp"

#include "ledger/billing/splitter.hpp"
#include "ledger/text/printable.hpp"

#include <absl/time/clock.h>
#include <fmt/core.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <future>

namespace allot::metering {
namespace {

using billing::Entry;
using billing::Splitter;

constexpr std::size_t kParseSliceBytes = 16 << 10;
constexpr std::size_t kEventsPerTurn = 64;
constexpr std::size_t kMaxGroupEvents = 8192;

std::int64_t wall_ms() { return absl::ToUnixMillis(absl::Now()); }

Entry& add_entry(Batch& batch, std::string_view text) {
  thread_local billing::EventParser parser;
  return batch.entries.emplace_back(Entry{batch.texts.emplace_back(text), parser.parse(text)});
}

// A forbidden event is not stored at all: a dead letter would itself be a write to that tenant.
void check_reach(const config::Principal& producer, Entry& entry) {
  billing::Event& event = entry.event;
  const auto forbid = [&](std::string_view what, std::string_view name) {
    entry.refuse(
        billing::Verdict::forbidden,
        {"forbidden", fmt::format("{} may not send for the {} {}", producer.name, what, text::quote(name))});
  };
  if (event.tenant.empty() && producer.tenants.size() == 1 && !producer.has_all_tenants()) {
    event.tenant = *producer.tenants.begin();  // It is a dead letter, and this is who can see it.
  }
  if (!event.tenant.empty() && !producer.has_tenant(event.tenant)) return forbid("tenant", event.tenant);
  if (!event.source.empty() && !producer.has_source(event.source)) return forbid("source", event.source);
  const bool operates = producer.has_scope(config::kOperateScope);
  if (event.forwarded) {
    if (!operates && !producer.sources.contains(billing::kFleetSource))
      forbid("source", billing::kFleetSource);
  } else if (event.source == billing::kLedgerSource && (event.corrects.empty() || !operates)) {
    forbid("source", event.source);
  }
}

}  // namespace

Backlog::Ticket Backlog::enter(std::int64_t now_ms) {
  const std::lock_guard lock(mutex_);
  return arrivals_ms_.insert(now_ms);
}

void Backlog::leave(Ticket ticket) {
  const std::lock_guard lock(mutex_);
  arrivals_ms_.erase(ticket);
}

std::optional<std::int64_t> Backlog::oldest_ms() const {
  const std::lock_guard lock(mutex_);
  if (arrivals_ms_.empty()) return std::nullopt;
  return *arrivals_ms_.begin();
}

class Ingest::Parsing {
 public:
  Parsing(std::shared_ptr<Batch> parsed, std::string body, Framing framing)
      : batch(std::move(parsed)),
        body_(std::move(body)),
        framing_(framing),
        splitter_(framing == Framing::array ? Splitter::Layout::array : Splitter::Layout::lines,
                  [this](std::string_view text, std::uint64_t) { add(text); }) {}

  // Returns whether the body is used up.
  bool advance(std::size_t bytes) {
    if (framing_ == Framing::single) {
      add(std::string_view(body_).substr(0, billing::kMaxEventBytes + 1));
      return true;
    }
    const std::size_t first = offset_ == 0 ? body_.find_first_not_of(" \t\r\n") : 0;
    if (framing_ == Framing::array && (first == std::string::npos || (offset_ == 0 && body_[first] != '['))) {
      return refuse("a batch is a JSON array of events");
    }
    splitter_.feed(std::string_view(body_).substr(offset_, bytes));
    offset_ += bytes;
    if (offset_ < body_.size() && !batch->too_large) return false;
    const bool whole = splitter_.finish();
    if (batch->too_large)
      return refuse(fmt::format("the batch is over the limit of {} events", kMaxBatchEvents));
    return whole || refuse("the batch's array does not end; check its brackets and quotes");
  }

  const std::shared_ptr<Batch> batch;

 private:
  void add(std::string_view text) {
    batch->too_large = batch->entries.size() == kMaxBatchEvents;
    if (!batch->too_large) check_reach(*batch->producer, add_entry(*batch, text));
  }

  bool refuse(std::string message) {
    batch->refusal_status = "invalid";
    batch->refusal_message = std::move(message);
    return true;
  }

  const std::string body_;
  const Framing framing_;
  Splitter splitter_;
  std::size_t offset_ = 0;
};

Ingest::Ingest(billing::Journal& journal, billing::Projection& projection, QuotaLink& link,
               config::MeteringSettings settings)
    : intake_(journal, projection, link.charged_through(),
              [&link, backlog = backlog_](std::vector<billing::Charge> charges, Position through) {
                link.charge(std::move(charges), through,
                            [backlog, ticket = backlog->enter(wall_ms())] { backlog->leave(ticket); });
              }),
      settings_(std::move(settings)),
      thread_([this] { run(); }) {}

Ingest::~Ingest() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Ingest::reconfigure(const config::MeteringSettings& settings) {
  const std::lock_guard lock(mutex_);
  settings_ = settings;
}

IngestFigures Ingest::figures() const {
  const std::lock_guard lock(mutex_);
  IngestFigures figures = figures_;
  figures.queued_bytes = queue_.cost();
  return figures;
}

std::shared_ptr<Batch> Ingest::open_batch(config::PrincipalPtr producer, Batch::Done done) {
  return std::make_shared<Batch>(
      Batch{.producer = std::move(producer), .done = std::move(done), .waiting = backlog_->enter(wall_ms())});
}

void Ingest::submit(config::PrincipalPtr producer, std::string body, Framing framing, Batch::Done done) {
  const std::size_t bytes = body.size();
  const auto batch = open_batch(std::move(producer), std::move(done));
  const auto parsing = std::make_shared<Parsing>(batch, std::move(body), framing);
  // A small request is parsed here. Of a large one, enough is read to tell whose turn it must wait for.
  if (parsing->advance(bytes <= kParseSliceBytes ? kParseSliceBytes : 2048)) return enqueue(batch, true);
  const bool named = !batch->entries.empty() && batch->entries.front().verdict != billing::Verdict::forbidden;
  const std::string key = named ? batch->entries.front().event.tenant : "\n" + batch->producer->name;
  std::unique_lock lock(mutex_);
  const Bounds limits = bounds();
  lock.unlock();
  const auto slice = [this, parsing] {
    if (!parsing->advance(kParseSliceBytes)) return false;
    enqueue(parsing->batch, true);
    return true;
  };
  if (parser_.post(key, slice, bytes, limits)) return;
  batch->refusal_status = "busy";
  batch->refusal_message = "this tenant's queue is full; send the batch again shortly";
  finish(batch);
}

std::shared_ptr<const Batch> Ingest::submit_own(config::PrincipalPtr actor,
                                                const std::vector<std::string>& events) {
  const auto answered = std::make_shared<std::promise<void>>();
  const auto batch = open_batch(std::move(actor), [answered](const auto&) { answered->set_value(); });
  for (const std::string& text : events) add_entry(*batch, text);
  enqueue(batch, false);
  answered->get_future().wait();
  return batch;
}

void Ingest::enqueue(const std::shared_ptr<Batch>& batch, bool bounded) {
  if (!batch->refusal_status.empty()) return finish(batch);
  std::map<std::string_view, std::pair<Part, std::uint64_t>> parts;
  // Corrections go last, so that they find an original that is anywhere in their batch.
  for (const bool corrections : {false, true}) {
    for (Entry& entry : batch->entries) {
      if (entry.verdict == billing::Verdict::forbidden || entry.event.corrects.empty() == corrections)
        continue;
      auto& [part, cost] = parts[entry.event.tenant];
      part.entries.push_back(&entry);
      cost += sizeof(Entry) + 2 * entry.text.size();
    }
  }
  std::unique_lock lock(mutex_);
  for (auto& [tenant, costed] : parts) {
    auto& [part, cost] = costed;
    if (bounded && !queue_.has_room(tenant, cost, bounds())) {
      for (Entry* entry : part.entries)
        entry->refuse(billing::Verdict::busy, {"busy", "this tenant's queue is full"});
      continue;
    }
    batch->unanswered += part.entries.size();
    part.batch = batch;
    queue_.push(tenant, std::move(part), cost);
  }
  const bool queued = batch->unanswered != 0;
  lock.unlock();
  queued ? wake_.notify_one() : finish(batch);
}

void Ingest::finish(const std::shared_ptr<Batch>& batch) {
  if (batch->refusal_status.empty()) {
    const std::lock_guard lock(mutex_);
    for (const Entry& entry : batch->entries) ++figures_.verdicts[static_cast<std::size_t>(entry.verdict)];
  }
  backlog_->leave(batch->waiting);
  std::exchange(batch->done, nullptr)(batch);
}

void Ingest::run() {
  pthread_setname_np(pthread_self(), "allot-intake");
  const auto has_work = [this] { return stopping_ || !queue_.empty(); };
  for (;;) {
    std::unique_lock lock(mutex_);
    if (failing_) {
      wake_.wait_for(lock, std::chrono::seconds(1), has_work);
    } else {
      wake_.wait(lock, has_work);
    }
    if (stopping_) return;
    auto catalog = settings_.catalog;
    lock.unlock();
    run_group(std::move(catalog));
  }
}

void Ingest::run_group(std::shared_ptr<const billing::Catalog> catalog) {
  using Clock = std::chrono::steady_clock;
  const auto closes =
      Clock::now() + std::max<Clock::duration>(usual_commit_ / 2, std::chrono::microseconds(200));
  intake_.begin(std::move(catalog), absl::Now());
  if (failing_) intake_.add_probe();
  std::vector<Taken> group;
  for (std::size_t added = 0; take_turn(group);) {
    for (; added < group.size(); ++added)
      intake_.add(*group[added].entry, group[added].batch->producer->name);
    if (group.size() >= kMaxGroupEvents || Clock::now() >= closes) break;
  }
  const auto began = Clock::now();
  note_health(intake_.commit());
  // One slow sync must not lengthen the groups after it.
  usual_commit_ += (std::min<Clock::duration>(Clock::now() - began, 2 * usual_commit_) - usual_commit_) / 16;
  for (const Taken& taken : group) {
    if (--taken.batch->unanswered != 0) continue;
    if (taken.batch->entries.size() <= kEventsPerTurn) {
      finish(taken.batch);
      continue;
    }
    // To answer and free a large batch takes as long as a sync.
    parser_.post([this, batch = taken.batch] {
      finish(batch);
      return true;
    });
  }
}

bool Ingest::take_turn(std::vector<Taken>& group) {
  const std::lock_guard lock(mutex_);
  if (queue_.empty()) return false;
  for (std::size_t left = kEventsPerTurn; left > 0; --left) {
    Part& part = queue_.front();
    group.push_back({part.entries[part.taken++], part.batch});
    if (part.taken == part.entries.size() && !queue_.pop()) return true;
  }
  queue_.end_turn();
  return true;
}

void Ingest::note_health(const std::optional<std::string>& failure) {
  if (failure.has_value() == failing_.has_value()) return;
  if (failure) {
    spdlog::error("cannot store usage events: {}", *failure);
    failing_ = backlog_->enter(wall_ms());
  } else {
    spdlog::info("usage events are being stored again");
    backlog_->leave(*std::exchange(failing_, std::nullopt));
  }
  const std::lock_guard lock(mutex_);
  figures_.failure = failure.value_or("");
}

}  // namespace allot::metering
