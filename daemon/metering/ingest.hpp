// From a request's bytes to durable facts, on two threads: one parses large requests a slice at a time, and
// one decides and syncs events a group at a time. Both serve tenants in turn from bounded queues.
//
// A quiet tenant waits for at most the group in progress and then its own, and a group takes in events for
// no longer than half of what a sync takes.
#pragma once

#include "daemon/config/metering.hpp"
#include "daemon/metering/batch.hpp"
#include "daemon/metering/quota_link.hpp"
#include "daemon/metering/worker.hpp"
#include "ledger/billing/intake.hpp"

#include <array>

namespace allot::metering {

// When each piece of work that is not yet done arrived.
class Backlog {
 public:
  using Ticket = std::multiset<std::int64_t>::iterator;

  Ticket enter(std::int64_t now_ms);
  void leave(Ticket ticket);
  std::optional<std::int64_t> oldest_ms() const;

 private:
  mutable std::mutex mutex_;
  std::multiset<std::int64_t> arrivals_ms_;
};

struct IngestFigures {
  std::array<std::uint64_t, billing::kVerdictNames.size()> verdicts{};  // since the start
  std::uint64_t queued_bytes = 0;
  std::string failure;  // of the last append, if it failed
};

class Ingest {
 public:
  Ingest(billing::Journal& journal, billing::Projection& projection, QuotaLink& link,
         config::MeteringSettings settings);
  // Ends the group in progress. Requests still queued get no answer.
  ~Ingest();

  void reconfigure(const config::MeteringSettings& settings);
  // Does not block. `done` is called once, on any thread.
  void submit(config::PrincipalPtr producer, std::string body, Framing framing, Batch::Done done);
  // For the daemon's own events: checks no scope and no bound, and waits.
  std::shared_ptr<const Batch> submit_own(config::PrincipalPtr actor, const std::vector<std::string>& events);

  // When the oldest event arrived that is not yet answered and charged, or appends began to fail.
  std::optional<std::int64_t> behind_since_ms() const { return backlog_->oldest_ms(); }
  IngestFigures figures() const;

 private:
  class Parsing;
  // One tenant's events of one batch.
  struct Part {
    std::shared_ptr<Batch> batch;
    std::vector<billing::Entry*> entries;
    std::size_t taken = 0;
  };
  struct Taken {
    billing::Entry* entry;
    std::shared_ptr<Batch> batch;
  };

  std::shared_ptr<Batch> open_batch(config::PrincipalPtr producer, Batch::Done done);
  void enqueue(const std::shared_ptr<Batch>& batch, bool bounded);
  void finish(const std::shared_ptr<Batch>& batch);
  void run();
  void run_group(std::shared_ptr<const billing::Catalog> catalog);
  bool take_turn(std::vector<Taken>& group);
  void note_health(const std::optional<std::string>& failure);
  Bounds bounds() const { return {settings_.tenant_queue_bytes, settings_.total_queue_bytes}; }

  const std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();
  billing::Intake intake_;
  std::chrono::nanoseconds usual_commit_ = std::chrono::milliseconds(1);
  std::optional<Backlog::Ticket> failing_;

  mutable std::mutex mutex_;  // guards down to `stopping_`
  config::MeteringSettings settings_;
  FairQueue<Part> queue_;
  IngestFigures figures_;
  bool stopping_ = false;
  std::condition_variable wake_;
  std::thread thread_;
  Worker parser_{"allot-parse"};
};

}  // namespace allot::metering
