#include "tests/system/storm/audit.hpp"

#include "client/src/control.hpp"
#include "ledger/search/description.hpp"

#include <fmt/core.h>
#include <allot/allot.hpp>

namespace allot::storm {
namespace {

class Auditor {
 public:
  explicit Auditor(Board& board) : board_(board) {}

  void see(const ledger::Event& event, const ledger::LedgerState& before, std::int64_t time_ms) {
    if (const auto* reserved = std::get_if<ledger::Reserved>(&event); reserved != nullptr && reserved->key)
      see_key(*reserved);
    if (const auto* ended = std::get_if<ledger::Ended>(&event);
        ended != nullptr && ended->settlement == ledger::SettlementKind::committed &&
        before.hold(ended->slot)->key) {
      if (!committed_keys_.insert(before.hold(ended->slot)->key->low).second)
        board_.fault("a key was committed twice");
    }
    if (const auto* consumed = std::get_if<ledger::Consumed>(&event)) {
      ++kinds_["consume"];
      consumed_[before.account(consumed->item.quota).name] += consumed->item.amount;
      return;
    }
    if (const auto* window = std::get_if<ledger::WindowSet>(&event))
      check_limit(before.account(window->quota));
    if (const auto* adjusted = std::get_if<ledger::Adjusted>(&event))
      check_limit(before.account(adjusted->quota));
    if (std::holds_alternative<ledger::QuotaEvicted>(event)) ++kinds_["eviction"];
    if (std::holds_alternative<ledger::SegmentStarted>(event) && before.segment()) {
      ++kinds_["new segment"];
      if (!before.retirement()) board_.fault("a segment was given up as damaged or lost");
    }
    const std::optional<ledger::EventDescription> description =
        ledger::description_of(event, before, time_ms);
    if (!description) return;
    ++kinds_[description->kind];
    for (const ledger::EventDescription::Part& part : description->parts) {
      if (description->kind == "commit" || description->kind == "charge")
        committed_[std::string(part.quota)] += part.amount;
      if (description->kind == "free") freed_[std::string(part.quota)] -= part.amount;
    }
  }

  // Holds are left out: journals are drained in no common order, so one may show before an earlier one's
  // settlement. A committed figure peaks just before a window's turn or an adjustment, or at the end.
  void check_limit(const ledger::Account& account) {
    if (account.committed != 0 && account.committed > highest_limit(account.name))
      board_.fault(fmt::format("{}: oversold, with {} committed", account.name, account.committed));
  }

  void check_tallies(const ledger::LedgerState& ledger_state) {
    std::map<std::string, std::uint64_t> balances;
    for (unsigned leaf = 0; leaf < kLeaves; ++leaf) {
      const std::string& name = name_of(leaf);
      const std::uint64_t committed = sum([&](const Seat& seat) { return seat.committed[leaf].load(); });
      const std::uint64_t freed = sum([&](const Seat& seat) { return seat.freed[leaf].load(); });
      compare(name, "committed", committed, committed_[name]);
      compare(name, "freed", freed, freed_[name]);
      const std::uint64_t least = sum([&](const Seat& seat) { return seat.surely_consumed[leaf].load(); });
      const std::uint64_t most = sum([&](const Seat& seat) { return seat.perhaps_consumed[leaf].load(); });
      compare(name, "consumed at least or at most", std::clamp(consumed_[name], least, most),
              consumed_[name]);
      for (std::size_t end = 0; accumulates(leaf) && end != std::string::npos;)
        balances[name.substr(0, end = name.find('/', end + 1))] += committed - freed;
    }
    for (const auto& [name, balance] : balances) {
      const std::optional<std::uint32_t> quota = ledger_state.find(name);
      compare(name, "left a balance of", balance, quota ? ledger_state.account(*quota).committed : 0);
    }
  }

  // A kill can leave one grant that its client never counted.
  void check_grants() {
    const std::uint64_t least = sum([](const Seat& seat) { return seat.grants.load(); });
    const std::uint64_t most =
        least + board_.client_kills + sum([](const Seat& seat) { return seat.uncounted_grants.load(); });
    const std::uint64_t reserves = kinds_["reserve"];
    if (reserves < least || reserves > most)
      board_.fault(
          fmt::format("the ledger has {} reserves, and should have {} to {}", reserves, least, most));
    if (reserves != kinds_["commit"] + kinds_["release"] + kinds_["expire"])
      board_.fault("the ledger does not have one settlement for each reserve");
  }

  void check_rate(std::chrono::milliseconds elapsed) {
    for (const std::string& name : {name_of(rate), name_of(pace_a)}) {
      const std::uint64_t spent = committed_[name] + consumed_[name];
      if (spent > kRateBurst + kRatePerSecond * elapsed.count() / 1000)
        board_.fault(fmt::format("{}: {} granted in {} ms", name, spent, elapsed.count()));
    }
  }

  [[nodiscard]] std::map<std::string, std::uint64_t> kinds() const { return {kinds_.begin(), kinds_.end()}; }

 private:
  void see_key(const ledger::Reserved& reserved) {
    ++kinds_["key"];
    const auto [earlier, is_new] = key_times_.try_emplace(reserved.key->low, reserved.id.created_ms);
    if (!is_new && reserved.ttl_ms != kTtlOfRepeatsMs &&
        reserved.id.created_ms < earlier->second + kKeyRetentionMs)
      board_.fault("a key was granted twice");
  }

  std::uint64_t sum(const auto& of_seat) const {
    std::uint64_t total = 0;
    for (const Seat& seat : board_.seats) total += of_seat(seat);
    return total;
  }

  void compare(const std::string& quota, const char* what, std::uint64_t tallied, std::uint64_t booked) {
    if (tallied != booked)
      board_.fault(
          fmt::format("{}: the clients {} {}, and the ledger says {}", quota, what, tallied, booked));
  }

  Board& board_;
  absl::flat_hash_map<std::string_view, std::uint64_t, std::hash<std::string_view>, std::equal_to<>> kinds_;
  absl::flat_hash_map<std::string, std::uint64_t> committed_;
  absl::flat_hash_map<std::string, std::uint64_t> freed_;
  absl::flat_hash_map<std::string, std::uint64_t> consumed_;
  absl::flat_hash_map<std::uint64_t, std::uint64_t> key_times_;
  absl::flat_hash_set<std::uint64_t> committed_keys_;
};

}  // namespace

std::optional<std::string> inexact_counter(ledger::History& history, const std::string& socket) {
  // It answers once every operation that was open has been booked.
  const std::uint64_t position = control::call(socket, {{"op", "status"}}).at("position");
  const nlohmann::json rows = control::call(socket, {{"op", "list"}}).at("rows");
  while (history.next([](const auto&...) {})) {
  }
  if (history.reader().position() < position) return "the ledger is still being written";
  // As a client sees them.
  const Client client = Client::connect(socket);
  for (const nlohmann::json& row : rows) {
    if (row.at("kind") == "rate") continue;
    const std::string name = row.at("quota");
    const Result<Usage> usage = client.query(client.quota(name));
    if (!usage) return name + " cannot be queried";
    const std::optional<std::uint32_t> quota = history.ledger_state().find(name);
    const ledger::Account booked = quota ? history.ledger_state().account(*quota) : ledger::Account{};
    if (usage->committed != booked.committed || usage->reserved != booked.reserved)
      return fmt::format("the ledger has {}+{} for {}, and its counters {}+{}", booked.committed,
                         booked.reserved, name, usage->committed, usage->reserved);
  }
  return std::nullopt;
}

std::map<std::string, std::uint64_t> audit_ledger(Board& board, const std::string& ledger_dir,
                                                  std::chrono::milliseconds elapsed) {
  Auditor auditor(board);
  ledger::History history(ledger_dir);
  while (history.next([&](const ledger::Event& event, const ledger::LedgerState& before,
                          const log::Frame& frame) { auditor.see(event, before, frame.time_ms); })) {
  }
  for (const ledger::Account& account : history.ledger_state().accounts()) auditor.check_limit(account);
  auditor.check_tallies(history.ledger_state());
  auditor.check_grants();
  auditor.check_rate(elapsed);
  return auditor.kinds();
}

}  // namespace allot::storm
