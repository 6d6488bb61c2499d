#include "daemon/metering_link/metering_module.hpp"

#include <absl/strings/escaping.h>
#include <spdlog/spdlog.h>

#include "billing/pricing/catalog.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "daemon/metering/routes.hpp"

namespace allot::server {
namespace {

std::string lines_in(const Json& request) {
  std::string lines;
  if (!absl::Base64Unescape(request.at("lines_base64").get_ref<const std::string&>(), &lines) ||
      lines.size() > metering::kMaxBatchBytes) {
    throw Refused("invalid",
                  fmt::format("`lines_base64` must be base64 of at most {} bytes", metering::kMaxBatchBytes));
  }
  return lines;
}

// The parts of "tokens/{tenant}" before the tenant.
std::string fixed_prefix(const std::string& pattern) {
  return pattern.substr(0, std::max<std::size_t>(pattern.find(billing::kTenantPart), 1) - 1);
}

}  // namespace

MeteringModule::MeteringModule(Dispatcher& dispatcher, core::Core& core, std::filesystem::path data_dir)
    : dispatcher_(dispatcher), core_(core), data_dir_(std::move(data_dir)) {
  const std::shared_ptr<const config::Config> config = core_.config();
  if (!config->metering.catalog) pin_retention(core_, 0);
  follow(*config);
  add_socket_routes();
}

void MeteringModule::follow(const config::Config& config) {
  config::MeteringSettings settings = config.metering;
  if (service_) {
    if (!settings.catalog) settings.catalog = std::make_shared<billing::Catalog>();
    service_->reconfigure(settings);
  } else if (settings.catalog) {
    // One thread waits for each sync, so io_uring would gain nothing here.
    disk_ = log::open_disk(log::IoChoice::pwrite).disk;
    if (!link_) {
      link_.emplace(core_, [this](const std::vector<ledger::BalanceSet>& balances) {
        const std::scoped_lock lock(listening_);
        if (on_balances_) on_balances_(balances);
      });
    }
    started_ = &service_.emplace(data_dir_, settings, core_.keys(), *disk_, *link_);
  }
  if (settings.quotas.empty() || std::exchange(watching_lag_, true)) return;
  publish_lag();
  dispatcher_.repeat(std::chrono::milliseconds(200), [this] { publish_lag(); });
}

void MeteringModule::on_balances(CoreLink::OnBalances listener) {
  const std::scoped_lock lock(listening_);
  on_balances_ = std::move(listener);
}

void MeteringModule::publish_lag() {
  const config::MeteringSettings settings = core_.config()->metering;
  const std::int64_t now_ms = wall_clock::now_ms();
  const std::int64_t as_of_ms = service().behind_since_ms().value_or(now_ms);
  const bool behind = now_ms - as_of_ms > settings.max_quota_lag.count();
  std::set<std::string> suspended;
  for (const std::string& pattern : settings.quotas) {
    if (behind) suspended.insert(fixed_prefix(pattern));
  }
  link_->publish(settings.quotas.empty() ? 0 : as_of_ms, std::move(suspended));
  if (behind_.exchange(behind) == behind) return;
  if (!behind) return spdlog::info("metered usage has caught up");
  spdlog::error("refusing reserves on metered quotas: usage is counted {} ms late", now_ms - as_of_ms);
}

metering::Service& MeteringModule::service() const {
  if (!started_) throw Refused("invalid", "allotd's config has no [[meter]]");
  return *started_;
}

config::PrincipalPtr MeteringModule::principal_of(const Peer& peer, bool sends) const {
  const std::shared_ptr<const config::Config> config = core_.config();
  const bool is_admin = role_of(peer, config->access) == Role::admin;
  config::PrincipalPtr listed = is_admin ? config::Principal::owner(peer.describe())
                                         : config->principals.of_peer(peer.uid, peer.groups);
  if (!listed || (!listed->domain.empty() && listed->domain != config->domain))
    return std::make_shared<config::Principal>(config::Principal{.name = peer.describe()});
  // An admin may read what a domain billed before a tenant moved, but no event may split a tenant's invoice.
  if (is_admin && !sends) return listed;
  auto here = std::make_shared<config::Principal>(*listed);
  here->domain = config->domain;
  here->domains = config->domains;
  return here;
}

void MeteringModule::add_socket_routes() {
  dispatcher_.route(
      "ingest", Role::producer, [this](const Json& request, const Peer& peer, const Reply& reply) {
        service().ingest(principal_of(peer, true), {lines_in(request), metering::Framing::lines},
                         [this, reply](const std::shared_ptr<const metering::Batch>& batch) {
                           // So that the sender's next query or reserve sees its events.
                           link_->after_charges([&dispatcher = dispatcher_, reply, batch] {
                             dispatcher.answer_from_worker(reply,
                                                           [batch] { return Json::parse(batch->answer()); });
                           });
                         });
      });
  for (const std::string& op : metering::Service::operation_names()) {
    dispatcher_.route(op, Role::producer, [this](const Json& request, const Peer& peer, const Reply& reply) {
      service().request(principal_of(peer, false), request,
                        [reply](Json answer) { reply(std::move(answer)); });
    });
  }
}

void MeteringModule::add_http_routes(http::Router& router) {
  metering::add_routes(router, [this] { return started_.load(); });
}

void MeteringModule::note_refusal(const http::Request& request) {
  if (started_) service().note_refusal(request.principal->name, {{"path", request.target}});
}

Json MeteringModule::status() const {
  Json status = Json::object();
  if (!started_) return status;
  status["metering"] = service().status();
  status["metering"]["reserves_suspended"] = behind_.load();
  return status;
}

}  // namespace allot::server
