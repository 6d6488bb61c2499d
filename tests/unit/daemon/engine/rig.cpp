#include "tests/unit/daemon/engine/rig.hpp"

#include <spdlog/spdlog.h>

#include "base/text/units.hpp"
#include "daemon/engine/tables/segment_plan.hpp"
#include "ledger/search/description.hpp"
#include "ledger/search/history.hpp"
#include "shm/ops/quota_index.hpp"
#include "shm/ops/reserve.hpp"
#include "shm/ops/settlement.hpp"

namespace allot::engine {
namespace {

std::shared_ptr<const config::Config> parsed(std::string text) {
  if (text.find("[segment]") == std::string::npos)
    text += "[segment]\nmax_quotas = 64\nmax_holds = 1000\nmax_threads = 8\njournal_size = '1MiB'\n";
  return std::make_shared<const config::Config>(
      config::parse(text + "[keys]\ncapacity = 500\n", "test.toml"));
}

}  // namespace

std::string quota(const std::string& name, std::string keys) {
  std::ranges::replace(keys, ';', '\n');
  return "[[quota]]\nname = '" + name + "'\n" + keys + "\n";
}

Rig::Rig(const std::string& config, std::string_view wall_time, log::Disk* real_disk, std::string ledger_dir)
    : wall_less_monotonic_ms_(text::parse_time(wall_time) - monotonic_ns_ / 1'000'000),
      config_(parsed(config)),
      disk_(real_disk != nullptr ? *real_disk : memory_disk_),
      ledger_dir_(std::move(ledger_dir)) {
  spdlog::set_level(spdlog::level::err);
  disk_.make_directory(ledger_dir_);
  start(Engine::Start::new_segment);
}

void Rig::start(Engine::Start start) {
  engine_.reset();
  recorder_.emplace(disk_, ledger_dir_);
  Host& host = *this;
  if (start == Engine::Start::new_segment) {
    const shm::Identity identity = new_identity(*config_, recorder_->ledger_state(), host);
    segment_.emplace(memory_.emplace(shm::Segment::size_of(identity.geometry)).data(), identity);
    for (std::optional<shm::JournalWriter>& writer : journals_) writer.reset();
  }
  engine_.emplace(*segment_, *memory_, start, *recorder_, host, tally_, config_);
  settle();
}

void Rig::crash_and_restart() {
  memory_disk_.kill_process(random());
  start(Engine::Start::kept_segment);
}

void Rig::stop_and_start(std::chrono::milliseconds downtime) {
  engine_->retire();
  skip(downtime);
  start(Engine::Start::new_segment);
}

void Rig::lose_power() {
  memory_disk_.lose_power(random());
  skip(1ms);
  start(Engine::Start::new_segment);
}

std::optional<std::string> Rig::reload(const std::string& config) {
  settle();
  std::optional<std::string> problem = engine_->reload(parsed(config));
  config_ = engine_->context.config;
  settle();
  return problem;
}

void Rig::settle() {
  for (unsigned quiet = 0, rounds = 0; quiet < 2; ++rounds) {
    if (rounds == 10'000) throw std::runtime_error("the engine does not settle");
    const bool idle = engine_->round().count() > 0 && !engine_->settling() && !recorder_->awaited();
    quiet = idle ? quiet + 1 : 0;
    recorder_->flush();
  }
  if (!engine_->context.damage.empty()) throw std::runtime_error(engine_->context.damage);
}

shm::JournalWriter& Rig::writer(unsigned thread) {
  std::optional<shm::JournalWriter>& writer = journals_.at(thread);
  if (!writer)
    writer.emplace(*segment_, shm::JournalWriter::claim_journal(*segment_, thread + 1).value(),
                   shm::Holder{thread + 1, 1});
  return *writer;
}

shm::Now Rig::now(std::chrono::milliseconds error) const {
  const std::uint64_t us = (monotonic_ns_ + engine_->context.clock_offset_ns) / 1000 + error.count() * 1000;
  return {us / 1000, us};
}

ResultCode Rig::resolve(const Ask& ask, shm::BoundDemand& demand) {
  for (;;) {
    if (const auto found = shm::find_quota(*segment_, segment_->hasher.name(ask.quota))) {
      demand = {found->quota, found->plan, ask.amount};
      return ResultCode::ok;
    }
    writer(0).ask_to_open(ask.quota);
    settle();
    const auto code = static_cast<ResultCode>(writer(0).journal().answer.load());
    if (code != ResultCode::ok) return code;
  }
}

shm::BoundDemand Rig::demand(const Ask& ask) {
  shm::BoundDemand found{};
  if (resolve(ask, found) != ResultCode::ok) throw std::runtime_error("cannot open " + ask.quota);
  return found;
}

Answer Rig::reserve(const std::vector<Ask>& asks, const AskOptions& options) {
  return call(shm::try_reserve, asks, options);
}

Answer Rig::call(Operate& operate, const std::vector<Ask>& asks, const AskOptions& options) {
  std::vector<shm::BoundDemand> demands(asks.size());
  for (unsigned tries = 0;; ++tries) {
    for (std::size_t index = 0; index < asks.size(); ++index) {
      if (const ResultCode code = resolve(asks[index], demands[index]); code != ResultCode::ok) return {code};
    }
    shm::choose_shard(*segment_, demands, options.thread);
    Answer answer = attempt(operate, demands, options);
    const bool daemon_can_help =
        answer.code == ResultCode::no_allowance || answer.code == ResultCode::no_slot ||
        answer.code == ResultCode::journal_full || answer.code == ResultCode::replanned;
    if (!daemon_can_help || tries == 16) return answer;
    settle();
    meanwhile();
  }
}

Answer Rig::attempt(Operate& operate, std::span<const shm::BoundDemand> demands, const AskOptions& options) {
  shm::JournalWriter& own = writer(options.thread);
  const shm::KeyClaim claim = shm::KeyClaim::of(
      segment_->hasher.key(segment_->records[demands[0].quota].name.load(), options.key), demands[0].amount);
  const shm::ReserveTerms terms{static_cast<std::uint64_t>(options.ttl.count()),
                                options.key.empty() ? nullptr : &claim, shm::KeyUse::reserve, false,
                                is_called(options.thread)};
  shm::Attempt out;
  const ResultCode code = operate(own, demands, terms, now(options.clock_error), out);
  if (code == ResultCode::ok) return {code, out.grant.id};
  if (code == ResultCode::key_found) return {code, out.search.match.id};
  if (code > ResultCode::suspended) return {code};

  const shm::LevelRefusal& level_refusal = out.level_refusal;
  const shm::BoundDemand& refused = demands[level_refusal.demand];
  const std::uint32_t child = shm::child_below(*segment_, refused.item(), level_refusal.depth);
  if (code == ResultCode::no_allowance) {
    own.want(shm::WantKind::allowance, level_refusal.record,
             shm::asked_of(*segment_, demands, level_refusal.record));
  } else {
    own.count_refusal(level_refusal.record, code);
    if (child != shm::kNone) own.want(shm::WantKind::share, child, 0);
  }
  return {
      code, {}, recorder_->ledger_state().account(level_refusal.record).name, level_refusal.retry_after_us};
}

ResultCode Rig::end(const Answer& hold, shm::SlotState state, std::span<const std::uint64_t> amounts) {
  shm::SettleResult ended;
  return hold ? shm::try_end(writer(0), hold.id, {state, amounts}, now(), ended) : hold.code;
}

ResultCode Rig::commit(const Answer& hold, const std::vector<std::uint64_t>& amounts) {
  return end(hold, shm::SlotState::committed, amounts);
}

ResultCode Rig::release(const Answer& hold) { return end(hold, shm::SlotState::released, {}); }

ResultCode Rig::consume(const std::string& quota, std::uint64_t amount, const AskOptions& options) {
  if (!options.key.empty()) return commit(reserve(quota, amount, options));
  return call(shm::try_consume, {{quota, amount}}, options).code;
}

Adjustments::Freed Rig::free(const std::string& quota, std::uint64_t amount, std::string_view key) {
  settle();
  const Adjustments::Freed freed = engine_->adjustments.free(demand({quota, 0}).quota, amount, key, "test");
  settle();
  return freed;
}

shm::LevelUsage Rig::standing(const std::string& quota) {
  const std::uint32_t index = demand({quota, 0}).quota;
  return shm::standing_of(*segment_, segment_->records[index], engine_->quotas.kind(index), now());
}

std::vector<std::string> Rig::raised_thresholds() {
  settle();
  std::vector<std::string> raised;
  ledger::History history(ledger_dir_, disk_);
  while (history.next(
      [&](const ledger::Event& event, const ledger::LedgerState& ledger_state, const log::Frame& frame) {
        const std::optional<ledger::EventDescription> description =
            ledger::description_of(event, ledger_state, frame.time_ms);
        if (description && description->kind == "threshold")
          raised.push_back(std::string(description->parts[0].quota) + ':' +
                           std::to_string(description->parts[0].amount));
      })) {
  }
  return raised;
}

void Rig::join_queue(unsigned thread, const Ask& ask) {
  awaited_.at(thread) = ask;
  waiter(thread).ticket.put(++tickets_);
  waiter(thread).count.put(1);
  waiter(thread).items[0].store(demand(ask).item());
  waiter(thread).turn.store(shm::Turn::waiting);
  settle();
}

Answer Rig::take_turn(unsigned thread) {
  if (!is_called(thread)) return {ResultCode::queued};
  Answer answer = reserve({awaited_.at(thread)}, {.thread = thread});
  waiter(thread).turn.store(shm::Turn::absent);
  settle();
  return answer;
}

}  // namespace allot::engine
