#include "daemon/metering/outgoing_sums.hpp"

#include "daemon/metering/sums_message.hpp"

namespace allot::metering {
namespace {

// A message ends with the tenant that passes this. With the next, it stays within a request's limit.
constexpr std::size_t kSumsMessageBytes = 512 << 10;
constexpr std::size_t kMostPlacesOfATenant = 4096;
// A host that has sent any says so this often, to learn of a restart.
constexpr std::chrono::milliseconds kSumsRepeatedEvery(500);

}  // namespace

void OutgoingSums::on_usage(const std::string& billing_host, std::string_view tenant) {
  receivers_[billing_host].changed.emplace(tenant);
}

std::optional<OutgoingSums::Message> OutgoingSums::next_message(const std::string& billing_host,
                                                                const PendingSums& sums,
                                                                std::uint64_t fact_log, log::Position from) {
  Receiver& receiver = receivers_[billing_host];
  if (std::exchange(receiver.from, from) != from) receiver.sent.clear();
  SumsWriter text(sums);
  while (!receiver.changed.empty() && text.size() < kSumsMessageBytes) {
    const auto next = receiver.changed.upper_bound(receiver.last_sent);
    receiver.last_sent =
        receiver.changed.extract(next != receiver.changed.end() ? next : receiver.changed.begin()).value();
    const auto found = sums.by_tenant.find(receiver.last_sent);
    if (found != sums.by_tenant.end() && found->second.places().size() <= kMostPlacesOfATenant)
      text.add(found->first, found->second.places(), receiver.sent[found->first]);
  }
  if (text.size() == 0 && (receiver.sent.empty() || Clock::now() - receiver.sent_at < kSumsRepeatedEvery))
    return std::nullopt;
  receiver.sent_at = Clock::now();
  return Message{text.text(fact_log, from), !receiver.changed.empty()};
}

bool OutgoingSums::on_answer(const std::string& billing_host, std::optional<std::uint64_t> run) {
  Receiver& receiver = receivers_[billing_host];
  // With no earlier run, this message is all that counts as sent.
  const std::optional<std::uint64_t> earlier = std::exchange(receiver.run, run);
  if (run && earlier.value_or(*run) == *run) return false;
  for (const auto& [tenant, commits] : std::exchange(receiver.sent, {})) receiver.changed.insert(tenant);
  return true;
}

}  // namespace allot::metering
