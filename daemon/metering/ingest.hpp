// From a request's bytes to durable facts, on two threads: one parses large requests a slice at a time, and
// one decides and syncs events a group at a time. Both serve tenants in turn from bounded queues.
//
// 1. A batch belongs to one thread at a time, and passes from one to the next through a queue.
// 2. A group takes in events for no longer than half of what a sync takes, and ends at once when it has the
//    last quiet request. So that request waits for the group in progress, and then for its own sync.
// 3. A quiet request has the priority from when it is queued until it is answered.
#pragma once

#include "billing/ingest/intake.hpp"
#include "daemon/config/metering.hpp"
#include "daemon/metering/queue/batch.hpp"
#include "daemon/metering/queue/ingest_priority.hpp"
#include "daemon/metering/queue/worker.hpp"
#include "daemon/metering/quota_link.hpp"

#include <array>
#include <future>

namespace allot::metering {

struct IngestFigures {
  std::array<std::uint64_t, billing::kVerdictNames.size()> verdicts{};  // since the start
  std::uint64_t queued_bytes = 0;
  std::string failure;  // of the last append, if it failed
};

class Ingest {
 public:
  Ingest(billing::Projection& projection, QuotaLink& link, Position charged_through,
         IngestPriority& ingest_priority, config::MeteringSettings settings);
  // Ends the group in progress. Requests still queued get no answer.
  ~Ingest();

  void reconfigure(const config::MeteringSettings& settings);
  // Does not block. `done` is called once, on any thread.
  void submit(config::PrincipalPtr producer, Body body, Batch::Done done);
  // For the daemon's own events: checks no scope and no bound, and waits.
  std::shared_ptr<const Batch> submit_own(config::PrincipalPtr actor, const std::vector<std::string>& events);
  // Stores what an operator did with a dead letter or conflict, and waits. Throws billing::AppendFailed.
  void resolve(const billing::SetAside& item, const billing::Resolution& resolution);
  // For a stop, once nobody submits: waits until all is stored and charged, and the quota side has answered.
  // Gives up if the disk or that side has failed.
  [[nodiscard]] bool settle();
  // Its first half, which is safe while others still submit: what is queued is stored and counted.
  bool await_backlog();

  // When the oldest event arrived that is not yet answered and charged, or appends began to fail.
  std::optional<std::int64_t> behind_since_ms() const { return backlog_->oldest_ms(); }
  IngestFigures figures() const;

 private:
  // One tenant's events of one batch.
  struct Part {
    std::shared_ptr<Batch> batch;
    std::vector<billing::Entry*> entries;
    std::uint64_t bytes = 0;
    std::size_t taken = 0;
  };
  using PartsByTenant = std::map<std::string_view, Part>;
  struct Taken {
    billing::Entry* entry;
    std::shared_ptr<Batch> batch;
  };

  struct Review {
    const billing::SetAside* item;
    const billing::Resolution* resolution;
    std::promise<std::optional<std::string>> failure;
  };

  std::shared_ptr<Batch> open_batch(config::PrincipalPtr producer, Batch::Done done);
  static PartsByTenant parts_of(const std::shared_ptr<Batch>& batch);
  void enqueue(const std::shared_ptr<Batch>& batch, bool bounded);
  void finish(const std::shared_ptr<Batch>& batch);
  void run();
  void run_group(std::shared_ptr<const billing::Catalog> catalog, std::vector<Review> reviews);
  bool take_turn(std::vector<Taken>& group);
  void answer(const std::vector<Taken>& group);
  void let_answers_out();
  void charge(std::vector<billing::Charge> charges, Position through);
  void note_health(const std::optional<std::string>& failure);
  Bounds bounds() const { return {settings_.tenant_queue_bytes, settings_.total_queue_bytes}; }

  billing::FactLog& fact_log_;
  QuotaLink& link_;
  IngestPriority& ingest_priority_;
  const std::shared_ptr<Backlog> backlog_ = std::make_shared<Backlog>();  // a charge may outlive this

  // The intake thread's own.
  billing::Intake intake_;
  std::chrono::nanoseconds usual_commit_ = std::chrono::milliseconds(1);
  std::optional<Backlog::Ticket> failing_;

  mutable std::mutex mutex_;  // guards down to `stopping_`
  config::MeteringSettings settings_;
  FairQueue<Part> queue_;
  std::size_t quiet_queued_ = 0;  // events of quiet batches in `queue_`
  std::vector<Review> reviews_;
  IngestFigures figures_;
  bool stopping_ = false;
  std::condition_variable wake_;
  std::thread thread_;
  Worker bulk_{"allot-parse"};
};

}  // namespace allot::metering
