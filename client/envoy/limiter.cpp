#include "client/envoy/limiter.hpp"

#include "client/envoy/response.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace allot::envoy {
namespace {

constexpr int kMaxDescriptors = 64;
constexpr std::size_t kMaxHandlesPerThread = 4096;
// A hold lasts only for one call, so this is how long a killed server keeps its units.
constexpr ReserveOptions kBriefly{.ttl = std::chrono::seconds(5)};

std::uint64_t hits_of(const rls::Request& request, const rls::Descriptor& descriptor) {
  return descriptor.has_hits_addend() ? descriptor.hits_addend().value()
                                      : std::max(request.hits_addend(), 1U);
}

// Reads the figures that a refusal did not bring.
void query_missing_limits(const Client& client, std::span<Charge> charges) {
  for (Charge& charge : charges) {
    if (charge.limit) continue;
    const Result<Usage> usage = client.query(charge.quota);
    if (!usage) {
      charge.is_over |= usage.status() == Status::unknown_quota || usage.status() == Status::invalid;
      continue;
    }
    charge.limit = {usage->limit, usage->available, usage->resets_at};
    charge.is_over |= usage->available < charge.needed();
  }
}

}  // namespace

grpc::Status Limiter::operator()(const rls::Request& request, rls::Response& response) {
  if (request.domain().empty() || request.descriptors().empty() ||
      request.descriptors_size() > kMaxDescriptors) {
    return {grpc::StatusCode::INVALID_ARGUMENT,
            fmt::format("a request needs a domain, and from 1 to {} descriptors", kMaxDescriptors)};
  }
  const Client* const client = link_.client();
  decision_.charges.clear();
  decision_.refusal.reset();
  for (int index = 0; index < request.descriptors_size(); ++index) {
    const Rule* const rule = rule_for(request, index);
    const rls::Descriptor& descriptor = request.descriptors(index);
    // A refund is not given, and above all is not charged.
    if (rule == nullptr || descriptor.is_negative_hits()) continue;
    if (client == nullptr) return failure_of(Refusal(Status::unavailable, Cause::daemon_down));
    decision_.charges.push_back(
        {index, rule, handle_for(*client, rule->quota_for(descriptor)), hits_of(request, descriptor)});
  }

  if (!decision_.charges.empty() && !(check_for_room(*client) && take(*client))) {
    if (!is_over_limit(decision_.refusal->status)) return failure_of(*decision_.refusal);
    // More calls to a daemon that is behind would only sleep again.
    if (decision_.refusal->status != Status::busy) query_missing_limits(*client, decision_.charges);
  }
  const Time now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  write_statuses(decision_, request.descriptors_size(), now, response);
  if (config_.headers) write_limit_headers(decision_, now, response);
  if (decision_.refusal) write_refusal(*decision_.refusal, response);
  return grpc::Status::OK;
}

const Rule* Limiter::rule_for(const rls::Request& request, int descriptor) const {
  const auto found = std::ranges::find_if(config_.rules, [&](const Rule& rule) {
    return rule.matches(request.domain(), request.descriptors(descriptor));
  });
  return found != config_.rules.end() ? &*found : nullptr;
}

Quota Limiter::handle_for(const Client& client, std::string name) {
  // One byte too many is refused as surely as a megabyte, and keeps the cache small.
  if (name.size() > kMaxNameBytes) name = name.substr(0, kMaxNameBytes + 1);
  if (const auto found = handles_.find(name); found != handles_.end()) return found->second;
  // A handle costs one look in the segment's index, so choosing which to keep would cost more than it saved.
  if (handles_.size() >= kMaxHandlesPerThread) handles_.clear();
  Quota quota = client.quota(name);
  handles_.emplace(std::move(name), quota);
  return quota;
}

// Zero hits ask whether there is any room. A hold that is dropped at once tells by all of the quota's rules.
bool Limiter::check_for_room(const Client& client) {
  for (Charge& charge : decision_.charges) {
    if (charge.amount != 0) continue;
    const Result<Hold> hold = client.reserve(charge.quota, 1, kBriefly);
    if (!hold) return refuse(hold.error(), {&charge, 1});
  }
  return true;
}

bool Limiter::take(const Client& client) {
  const std::span<Charge> charges(decision_.charges);
  if (charges.size() == 1) {
    const Result<Balance> balance = client.consume(charges[0].quota, charges[0].amount);
    if (!balance) return refuse(balance.error(), charges);
    charges[0].limit = balance->limits[0];
    return true;
  }
  // Nothing is committed until all is held, and holds release themselves on the way out.
  std::vector<Hold> holds;
  for (std::size_t first = 0; first < charges.size(); first += kMaxQuotasPerReserve) {
    const std::size_t count = std::min(kMaxQuotasPerReserve, charges.size() - first);
    if (!reserve(client, charges.subspan(first, count), holds)) return false;
  }
  // A commit needs no live daemon. Should one fail all the same, earlier batches stay spent, which errs on
  // the side of the limit.
  for (Hold& hold : holds) {
    if (const Outcome outcome = hold.commit(); !outcome) return refuse(outcome.error(), charges);
  }
  return true;
}

bool Limiter::reserve(const Client& client, std::span<Charge> batch, std::vector<Hold>& holds) {
  demands_.clear();
  for (const Charge& charge : batch) demands_.push_back({charge.quota, charge.amount});
  Result<Hold> hold = client.reserve(demands_, kBriefly);
  if (!hold) return refuse(hold.error(), batch);
  for (std::size_t index = 0; index < batch.size(); ++index) batch[index].limit = hold->limits()[index];
  holds.push_back(std::move(*hold));
  return true;
}

bool Limiter::refuse(const Refusal& refusal, std::span<Charge> asked) {
  // Those of earlier batches count units that are about to go back.
  for (Charge& charge : decision_.charges) charge.limit.reset();
  for (std::size_t index = 0; index < asked.size(); ++index) {
    Charge& charge = asked[index];
    if (refusal.limits.empty()) {
      charge.is_over = refusal.quota.empty() || refusal.quota == charge.quota.name().substr(0, kMaxNameBytes);
      continue;
    }
    // A refusal names only the first level that ran out, and others may have too.
    charge.limit = refusal.limits[index];
    charge.is_over = charge.is_at_or_under(refusal.quota.view()) || charge.limit->remaining < charge.needed();
  }
  decision_.refusal = refusal;
  return false;
}

}  // namespace allot::envoy
