#include "daemon/admin/reconciliation.hpp"

#include <fmt/core.h>

#include "base/text/printable.hpp"

namespace allot::server {
namespace {

constexpr std::size_t kMaxReconcileRequests = 8;

std::vector<config::ScanRow> scan_rows_of(const Json& request) {
  if (!request.contains("rows") || !request["rows"].is_array())
    throw Refused("invalid", "`rows` must be an array");
  std::vector<config::ScanRow> rows;
  rows.reserve(request["rows"].size());  // so that the views below stay good
  absl::flat_hash_set<std::string_view> names;
  for (const Json& given : request["rows"]) {
    const config::ScanRow& row = rows.emplace_back(text_of(given, "quota"), whole_number(given, "actual"));
    std::optional<std::string> problem = config::name_problem(row.quota);
    if (row.actual > shm::kMaxAmount) problem = fmt::format("its amount is above {}", shm::kMaxAmount);
    if (!names.insert(row.quota).second) problem = "it is there twice";
    if (problem) throw Refused("invalid", fmt::format("{}: {}", text::quote(row.quota), *problem));
  }
  return rows;
}

Json difference_row(const reconcile::Difference& difference) {
  return {{"quota", difference.quota},
          {"booked", difference.booked},
          {"actual", difference.actual},
          {"difference", difference.change()},
          {"applied", difference.applied},
          {"obstacle", difference.obstacle.empty() ? Json() : Json(difference.obstacle)}};
}

}  // namespace

Reconciliation::Reconciliation(Dispatcher& dispatcher, core::Core& core,
                               const std::filesystem::path& config_path)
    : core_(core), reconciler_(core), jobs_(reconciler_, config_path.parent_path()) {
  dispatcher.route(
      "reconcile", Role::admin,
      [this](const Json& request, const Peer& peer, const Reply& reply) { start(request, peer, reply); });
  follow_config();
}

void Reconciliation::follow_config() {
  const std::scoped_lock lock(following_);
  jobs_.follow(core_.config()->reconcile);
}

Json Reconciliation::health() {
  const reconcile::Jobs::Health health = jobs_.health();
  return {{"scans", health.scans}, {"alerts_raised", health.alerts_raised}, {"alerts", health.alerts}};
}

void Reconciliation::start(const Json& request, const Peer& peer, const Reply& reply) {
  reconcile::Scan scan{scan_rows_of(request), request.value("apply", false),
                       text_of(request, "actor", peer.describe()), text_of(request, "reason", "")};
  const auto as_of = request.contains("as_of") ? std::optional(whole_number(request, "as_of")) : std::nullopt;
  scan.position_was_typed = as_of.has_value();
  if (scan.apply && !as_of) throw Refused("invalid", "`apply` needs `as_of`");
  requests_.remove_if([](const std::future<void>& request) {
    return request.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  if (requests_.size() >= kMaxReconcileRequests)
    throw Refused("busy", fmt::format("{} reconciliations are under way", kMaxReconcileRequests));
  requests_.push_back(std::async(std::launch::async, [this, scan = std::move(scan), as_of, reply]() mutable {
    reply(answer(std::move(scan), as_of));
  }));
}

Json Reconciliation::answer(reconcile::Scan scan, std::optional<log::Position> as_of) try {
  if (!as_of) as_of = reconciler_.position_now();
  Json differences = Json::array();
  for (const reconcile::Difference& difference : reconciler_.run(std::move(scan), *as_of, stop_.get_token()))
    differences.push_back(difference_row(difference));
  return {{"status", "ok"}, {"as_of", *as_of}, {"differences", std::move(differences)}};
} catch (const reconcile::BadPosition& bad) {
  return failure("invalid", bad.what());
} catch (const std::exception&) {
  return failure_for_current_exception();
}

}  // namespace allot::server
