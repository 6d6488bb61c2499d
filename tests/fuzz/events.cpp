#include <bitset>
#include <fstream>
#include <sstream>

#include "ledger/search/description.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/unit/ledger/quota/support.hpp"

namespace allot::fuzz {
namespace {

using namespace ledger;

// The largest tables that a config allows are gigabytes, which would only slow the search.
bool is_huge(const Event& event) {
  const auto* segment = std::get_if<SegmentStarted>(&event);
  return segment != nullptr && std::max(segment->quotas, segment->slots) > 1024;
}

// Returns whether it got to the end. `applied` gets the events that the ledger state took.
bool book_payload(std::string_view payload, LedgerState& ledger_state, Encoder& applied) try {
  decode(bytes_in(payload), [&](const Event& event) {
    if (is_huge(event)) throw BadEvent("too large to try");
    if (const std::optional<EventDescription> description = description_of(event, ledger_state, 1000))
      insist(!description->kind.empty(), "a description has a kind");
    ledger_state.apply(event, 1000);
    applied.add(event);
  });
  return true;
} catch (const BadEvent&) {
  return false;
}

void insist_on_same(const LedgerState& left, const LedgerState& right, const char* property) {
  insist(left.open_quotas() == right.open_quotas() && left.live_holds() == right.live_holds() &&
             left.keyed_holds() == right.keyed_holds() && left.last_key_ms() == right.last_key_ms() &&
             left.overrides().size() == right.overrides().size(),
         property);
  for (const Account& account : left.accounts()) {
    if (!account.is_open()) continue;
    const std::uint32_t quota = right.find(account.name).value();
    const Account& other = right.account(quota);
    const AllowanceSet* const allowance = left.allowance(quota);
    const AllowanceSet* const same = right.allowance(quota);
    insist(allowance == nullptr ? same == nullptr
                                : same != nullptr && same->earlier == allowance->earlier &&
                                      same->granted == allowance->granted,
           property);
    insist(account.committed == other.committed && account.reserved == other.reserved &&
               account.ceiling == other.ceiling && account.lapsed == other.lapsed,
           property);
  }
}

bool book_and_restore(std::string_view input) {
  LedgerState ledger_state;
  Encoder applied;
  const bool is_whole = book_payload(input, ledger_state, applied);

  LedgerState replayed;
  apply_frame(replayed, {.payload = applied.payload()});
  insist_on_same(ledger_state, replayed, "events read back as written, and a refused one changes nothing");
  LedgerState restored;
  apply_frame(restored, {.payload = encoded(snapshot_of(ledger_state))});
  insist_on_same(ledger_state, restored, "a checkpoint restores the books");
  return is_whole;
}

std::vector<Event> one_of_each_event() {
  const RecordedItem leaf{1, 0b0101, 9};
  const SegmentStarted segment{Hash{1}, Hash{2}, Hash{3}, 8, 64, 64, 4, 4, -5};
  return {segment,
          ClockSet{-7},
          QuotaOpened{0, kNoParent, 1, "p"},
          QuotaOpened{1, 0, 2, "p/t"},
          QuotaOpened{2, 0, 3, "p/u"},
          Consumed{100, leaf},
          Reserved{{1, 1, 100}, 50, {leaf, {0, 1, 2}}, RecordedKey{4, 5, 6}, 7},
          Reserved{{2, 1, 100}, 50, {leaf}, RecordedKey{7, 8, 9}, 0},
          Extended{1, 500},
          Progressed{1, {1, 1}},
          TenantChanged{.tenant = "t", .anchor_day = 3, .name = "pro", .day = 9},
          BalanceSet{"t", 1, -2, 3, 1, 5},
          DeliveryQueued{{.number = 1}, "msg", "url", "credit.low", "t", "{}", 9},
          DeliveryTried{1, DeliveryState::failed, 2, 9, "HTTP 500"},
          Ended{2, SettlementKind::committed, 130, {5}},
          Charged{{5, 1, 90}, {leaf}, {9}},
          Adjusted{1, -3, AdjustmentCause::reconcile, 72, "ann", "scan"},
          AllowanceSet{0, Hash{11}, 2, 5, 60, 4},
          AllowanceSet{2, Hash{13}, 0, 0, 0, 0},
          WindowSet{0, 86'400'000, 1, true},
          CeilingSet{1, 40},
          ThresholdSet{1, 80},
          Repaired{1, -1, 2},
          LimitSet{"p/t", 20, 900, "ann", "trial"},
          FreeKeyUsed{Hash{1}, Hash{2}, 3, 100},
          KeyRestored{{1, 1, 1}, {7, 1, 50}, 80, SettlementKind::expired, 80},
          KeysForgotten{1, 0},
          QuotaEvicted{2},
          QuotaRestored{0, 30, 100},
          JournalDrained{1, 2048},
          CursorSet{"c", 5},
          RecordSaved{1, 77, 0},
          RateSet{{"r", 6, 900, "ann", "trial"}, 1, 100},
          ThresholdsSaved{1, {{{50, 100}}, 100}, 3},
          UsageLapsed{0, 5},
          LapsedRestored{1, 4},
          RefusalsCounted{"p/t", 9, RefusalReason::over_limit, 7},
          RefillSet{1, 1, 100},
          BucketRestored{1, 20},
          LastKeyRestored{150},
          SegmentRetired{200},
          segment};
}

}  // namespace

Target events() {
  LedgerState ledger_state;
  Encoder history;
  std::bitset<std::variant_size_v<Event>> types;
  for (const Event& event : one_of_each_event()) {
    ledger_state.apply(event, 1000);
    history.add(event);
    types.set(event.index());
  }
  insist(types.all(), "the seeds have every type of event");
  std::ostringstream version_1;
  version_1 << std::ifstream(ALLOT_SOURCE_DIR "/tests/unit/ledger/quota/golden/events-1.bin").rdbuf();
  return {book_and_restore,
          {text_in(history.payload()), text_in(encoded(snapshot_of(ledger_state))), version_1.str()}};
}

}  // namespace allot::fuzz
