#include "daemon/metering/ingest.hpp"

#include "daemon/clock/wall_clock.hpp"
#include "daemon/metering/queue/batch_parser.hpp"

#include <pthread.h>
#include <spdlog/spdlog.h>

#include <future>

namespace allot::metering {
namespace {

using billing::Entry;

constexpr std::size_t kSmallRequestBytes = 16 << 10;
constexpr std::size_t kParseSliceBytes = 4 << 10;
constexpr std::size_t kEventsPerTurn = 64;
constexpr std::size_t kMaxGroupEvents = 8192;
constexpr std::chrono::microseconds kShortestGroup(200);
constexpr std::chrono::microseconds kPauseForAnswers(50);
constexpr std::chrono::seconds kPatienceAtStop(5);

// Whose turn a batch waits for while it is parsed. A tenant that is out of reach must not lose its queue to
// it.
std::string parsing_key(const Batch& batch) {
  const bool named = !batch.entries.empty() && batch.entries.front().verdict != billing::Verdict::forbidden;
  return named ? batch.entries.front().event.tenant : key_of_principal(batch.producer->name);
}

}  // namespace

Ingest::Ingest(billing::Projection& projection, QuotaLink& link, Position charged_through,
               IngestPriority& ingest_priority, config::MeteringSettings settings)
    : fact_log_(projection.fact_log()),
      link_(link),
      ingest_priority_(ingest_priority),
      intake_(fact_log_, projection, charged_through, std::bind_front(&Ingest::charge, this)),
      settings_(std::move(settings)) {
  // Corrections that a crash left waiting beside their originals are applied before anything is read.
  run_group(settings_.catalog, {});
  thread_ = std::thread([this] { run(); });
}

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
      Batch{.producer = std::move(producer), .done = std::move(done), .waiting = backlog_->enter()});
}

void Ingest::submit(config::PrincipalPtr producer, Body body, Batch::Done done) {
  const std::size_t bytes = body.bytes.size();
  const bool gzipped = body.gzipped;
  const auto batch = open_batch(std::move(producer), std::move(done));
  const auto parser = std::make_shared<BatchParser>(batch, std::move(body));
  // A small request is parsed here. Of a large one, enough is read to tell whose turn it must wait for.
  if (parser->advance(bytes <= kSmallRequestBytes ? kSmallRequestBytes : kParseSliceBytes))
    return enqueue(batch, true);
  std::unique_lock lock(mutex_);
  const Bounds limits = bounds();
  lock.unlock();
  const auto slice = [this, batch, parser] {
    ingest_priority_.give_way();
    if (!parser->advance(kParseSliceBytes)) return false;
    enqueue(batch, true);
    return true;
  };
  // A queue cannot know what its gzip will unpack to, so each producer has only one being unpacked.
  const std::string key = gzipped ? key_of_principal(batch->producer->name) : parsing_key(*batch);
  if (bulk_.post(key, slice, bytes, limits)) return;
  batch->refuse("busy", "this tenant's queue is full; send the batch again shortly");
  finish(batch);
}

std::shared_ptr<const Batch> Ingest::submit_own(config::PrincipalPtr actor,
                                                const std::vector<std::string>& events) {
  const auto answered = std::make_shared<std::promise<void>>();
  const auto batch = open_batch(std::move(actor), [answered](const auto&) { answered->set_value(); });
  for (const std::string& text : events) batch->add(text);
  enqueue(batch, false);
  answered->get_future().wait();
  return batch;
}

void Ingest::resolve(const billing::SetAside& item, const billing::Resolution& resolution) {
  std::unique_lock lock(mutex_);
  auto stored = reviews_.emplace_back(Review{&item, &resolution}).failure.get_future();
  lock.unlock();
  wake_.notify_one();
  if (const std::optional<std::string> failure = stored.get()) throw billing::AppendFailed(*failure);
}

bool Ingest::await_backlog() {
  return figures().failure.empty() && backlog_->empties_within(kPatienceAtStop);
}

bool Ingest::settle() {
  if (!await_backlog()) return false;
  charge({}, fact_log_.durable());
  return backlog_->empties_within(kPatienceAtStop);
}

void Ingest::charge(std::vector<billing::Charge> charges, Position through) {
  link_.charge(std::move(charges), through,
               [backlog = backlog_, ticket = backlog_->enter()] { backlog->leave(ticket); });
}

Ingest::PartsByTenant Ingest::parts_of(const std::shared_ptr<Batch>& batch) {
  PartsByTenant parts;
  // Corrections go last, so that they find an original that is anywhere in their batch.
  for (const bool corrections : {false, true}) {
    for (Entry& entry : batch->entries) {
      if (entry.verdict == billing::Verdict::forbidden || entry.event.corrects.empty() == corrections)
        continue;
      Part& part = parts[entry.event.tenant];
      if (!part.batch) part.batch = batch;
      part.entries.push_back(&entry);
      part.bytes += sizeof(Entry) + 2 * entry.text.size();
    }
  }
  return parts;
}

void Ingest::enqueue(const std::shared_ptr<Batch>& batch, bool bounded) {
  if (!batch->refusal_status.empty()) return finish(batch);
  PartsByTenant parts = parts_of(batch);
  std::unique_lock lock(mutex_);
  bool quiet = bounded && batch->entries.size() <= kEventsPerTurn;
  for (auto& [tenant, part] : parts) {
    const std::uint64_t bytes = part.bytes;
    quiet &= !queue_.has(tenant);
    if (bounded && !queue_.has_room(tenant, bytes, bounds())) {
      for (Entry* entry : part.entries)
        entry->refuse(billing::Verdict::busy, {"busy", "this tenant's queue is full"});
      continue;
    }
    batch->unanswered += part.entries.size();
    queue_.push(tenant, std::move(part), bytes);
  }
  const bool queued = batch->unanswered != 0;
  batch->quiet = quiet && queued;
  if (batch->quiet) {
    quiet_queued_ += batch->unanswered;
    ingest_priority_.claim();
  }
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
  if (batch->quiet) ingest_priority_.release();
}

void Ingest::run() {
  pthread_setname_np(pthread_self(), "allot-intake");
  const auto has_work = [this] { return stopping_ || !queue_.empty() || !reviews_.empty(); };
  for (;;) {
    std::unique_lock lock(mutex_);
    if (failing_) {
      wake_.wait_for(lock, std::chrono::seconds(1), has_work);
    } else {
      wake_.wait(lock, has_work);
    }
    if (stopping_) return;
    auto catalog = settings_.catalog;
    std::vector<Review> reviews = std::exchange(reviews_, {});
    lock.unlock();
    run_group(std::move(catalog), std::move(reviews));
  }
}

void Ingest::run_group(std::shared_ptr<const billing::Catalog> catalog, std::vector<Review> reviews) {
  using Clock = std::chrono::steady_clock;
  const auto closes = Clock::now() + std::max<Clock::duration>(usual_commit_ / 2, kShortestGroup);
  intake_.begin(std::move(catalog), wall_clock::now());
  if (failing_) intake_.add_probe();
  for (const Review& review : reviews) intake_.resolve(*review.item, *review.resolution);
  std::vector<Taken> group;
  std::size_t added = 0;
  for (bool open = true; open && group.size() < kMaxGroupEvents; open &= Clock::now() < closes) {
    open = take_turn(group);
    for (; added < group.size(); ++added)
      intake_.add(*group[added].entry, group[added].batch->producer->name);
  }
  const auto began = Clock::now();
  const std::optional<std::string> failure = intake_.commit();
  note_health(failure);
  for (Review& review : reviews) review.failure.set_value(failure);
  // One slow sync must not lengthen the groups after it.
  usual_commit_ += (std::min<Clock::duration>(Clock::now() - began, 2 * usual_commit_) - usual_commit_) / 16;
  answer(group);
  if (std::ranges::any_of(group, [](const Taken& taken) { return taken.batch->quiet; })) let_answers_out();
}

// The thread that sends them may be waiting for this processor.
void Ingest::let_answers_out() {
  std::unique_lock lock(mutex_);
  if (!queue_.empty()) wake_.wait_for(lock, kPauseForAnswers, [this] { return quiet_queued_ != 0; });
}

// Returns whether the group may go on: not once the queue is empty, or its last quiet event has been taken.
bool Ingest::take_turn(std::vector<Taken>& group) {
  const std::lock_guard lock(mutex_);
  if (queue_.empty()) return false;
  for (std::size_t left = kEventsPerTurn; left > 0; --left) {
    Part& part = queue_.front();
    group.push_back({part.entries[part.taken++], part.batch});
    const bool last_quiet = part.batch->quiet && --quiet_queued_ == 0;
    const bool keeps_turn = part.taken < part.entries.size() || queue_.pop();
    if (last_quiet || !keeps_turn) return !last_quiet;
  }
  queue_.end_turn();
  return true;
}

void Ingest::answer(const std::vector<Taken>& group) {
  for (const Taken& taken : group) {
    if (--taken.batch->unanswered != 0) continue;
    if (taken.batch->entries.size() <= kEventsPerTurn) {
      finish(taken.batch);
      continue;
    }
    // To answer and free a large batch takes as long as a sync.
    bulk_.post([this, batch = taken.batch] {
      ingest_priority_.give_way();
      finish(batch);
      return true;
    });
  }
}

void Ingest::note_health(const std::optional<std::string>& failure) {
  if (failure.has_value() == failing_.has_value()) return;
  if (failure) {
    spdlog::error("cannot store usage events: {}", *failure);
    failing_ = backlog_->enter();
  } else {
    spdlog::info("usage events are being stored again");
    backlog_->leave(*std::exchange(failing_, std::nullopt));
  }
  const std::lock_guard lock(mutex_);
  figures_.failure = failure.value_or("");
}

}  // namespace allot::metering
