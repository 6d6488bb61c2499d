#include "daemon/metering/outgoing_sums.hpp"

#include "daemon/metering/sums_message.hpp"

namespace allot::metering {
namespace {

// A message ends with the tenant that passes this.
constexpr std::size_t kSumsMessageBytes = 512 << 10;
constexpr std::size_t kSumsPartBytes = 2 * kSumsMessageBytes;
// A host that has sent any says so this often, to learn of a restart.
constexpr std::chrono::milliseconds kSumsRepeatedEvery(500);

}  // namespace

void OutgoingSums::on_usage(const std::string& billing_host, std::string_view tenant) {
  receivers_[billing_host].changed.add(tenant);
}

std::optional<OutgoingSums::Message> OutgoingSums::next_message(const std::string& billing_host,
                                                                const PendingSums& sums,
                                                                std::uint64_t fact_log, log::Position from) {
  Receiver& receiver = receivers_[billing_host];
  if (receiver.parts.empty()) {
    if (std::exchange(receiver.from, from) != from) receiver.sent.clear();
    SumsWriter writer(sums, fact_log, from, kSumsPartBytes);
    while (!receiver.changed.empty() && writer.size() < kSumsMessageBytes) {
      if (const auto found = sums.by_tenant.find(receiver.changed.take()); found != sums.by_tenant.end())
        writer.add(found->first, found->second.places(), receiver.sent[found->first]);
    }
    if (writer.size() == 0 && (receiver.sent.empty() || Clock::now() - receiver.sent_at < kSumsRepeatedEvery))
      return std::nullopt;
    receiver.parts = writer.finish();
  }
  receiver.sent_at = Clock::now();
  Message message{std::move(receiver.parts.front()), receiver.parts.size() > 1 || !receiver.changed.empty()};
  receiver.parts.pop_front();
  return message;
}

bool OutgoingSums::on_answer(const std::string& billing_host, std::optional<std::uint64_t> boot_id) {
  Receiver& receiver = receivers_[billing_host];
  // With no earlier one, this message is all that counts as sent.
  const std::optional<std::uint64_t> earlier = std::exchange(receiver.boot_id, boot_id);
  if (boot_id && earlier.value_or(*boot_id) == *boot_id) return false;
  receiver.parts.clear();
  for (const auto& [tenant, commits] : std::exchange(receiver.sent, {})) receiver.changed.add(tenant);
  return true;
}

}  // namespace allot::metering
