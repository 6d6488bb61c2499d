#include "daemon/metering/outgoing_sums.hpp"

#include <fmt/format.h>

#include "base/text/json_text.hpp"
#include "daemon/metering/incoming_sums.hpp"

namespace allot::metering {
namespace {

using Sum = TenantSums::Sum;

// A message ends with the tenant that passes this. With the next, it stays within a request's limit.
constexpr std::size_t kSumsMessageBytes = 512 << 10;
constexpr std::size_t kMostPlacesOfATenant = 4096;

// With the full sums that it has taken over from.
Sum whole_sum(Sum sum, std::span<const Sum> full) {
  const auto add = [](auto& to, std::uint64_t more, std::uint64_t most) { to = std::min(to + more, most); };
  for (const Sum& earlier : full) {
    if (earlier.kind != (sum.kind | Sum::kFull)) continue;
    add(sum.commits, earlier.commits, UINT32_MAX);
    add(sum.amount, earlier.amount, INT64_MAX);
    add(sum.charged, earlier.charged, INT64_MAX);
    sum.first_before_ms = std::max(sum.first_before_ms, earlier.first_before_ms);
  }
  return sum;
}

class MessageText {
 public:
  explicit MessageText(const PendingSums& sums) : sums_(sums) {}

  // A table only grows, and keeps its places until it does.
  void add(std::string_view tenant, std::span<const Sum> places, std::vector<std::uint32_t>& sent) {
    if (sent.size() != places.size()) sent.assign(places.size(), 0);
    const auto is_full = [](const Sum& sum) { return (sum.kind & Sum::kFull) != 0; };
    std::vector<Sum> full;
    std::ranges::copy_if(places, std::back_inserter(full), is_full);
    std::string rows;
    for (std::uint32_t* commits = sent.data(); const Sum& place : places) {
      if (std::exchange(*commits++, place.commits) == place.commits || is_full(place)) continue;
      const Sum sum = whole_sum(place, full);
      fmt::format_to(std::back_inserter(rows), "{}[{},{},{},{},{},{}]", comma_after(rows), index_of(sum.kind),
                     sum.commits, sum.first_before_ms, sum.last_before_ms, sum.amount, sum.charged);
    }
    if (!rows.empty()) tenants_ += fmt::format("{}{}:[{}]", comma_after(tenants_), json_string(tenant), rows);
  }

  [[nodiscard]] std::size_t size() const { return kinds_.size() + tenants_.size(); }
  [[nodiscard]] std::string members() const {
    return fmt::format(R"("kinds":[{}],"tenants":{{{}}})", kinds_, tenants_);
  }

 private:
  static const char* comma_after(const std::string& list) { return list.empty() ? "" : ","; }

  std::size_t index_of(std::uint32_t number) {
    const auto [entry, is_new] = indices_.try_emplace(number, indices_.size());
    if (const UsageKind& kind = sums_.kinds[number - 1]; is_new) {
      kinds_ += fmt::format("{}[{},{},{},{}]", comma_after(kinds_), json_string(kind.name),
                            json_string(kind.type), kind.is_priced, kind.until_ms);
    }
    return entry->second;
  }

  const PendingSums& sums_;
  absl::flat_hash_map<std::uint32_t, std::size_t> indices_;
  std::string kinds_;
  std::string tenants_;
};

}  // namespace

void OutgoingSums::on_usage(const std::string& billing_host, std::string_view tenant) {
  receivers_[billing_host].changed.emplace(tenant);
}

std::optional<OutgoingSums::Message> OutgoingSums::next_message(const std::string& billing_host,
                                                                const PendingSums& sums,
                                                                std::uint64_t fact_log, log::Position from) {
  Receiver& receiver = receivers_[billing_host];
  if (std::exchange(receiver.from, from) != from) receiver.sent.clear();
  MessageText text(sums);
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
  const bool has_more = !receiver.changed.empty();
  return Message{fmt::format(R"({{"version":{},"fact_log":{},"from":{},"more":{},{}}})", kSumsVersion,
                             fact_log, from, has_more, text.members()),
                 has_more};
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
