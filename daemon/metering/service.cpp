#include "daemon/metering/service.hpp"

#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "billing/facts/refused.hpp"
#include "billing/ingest/currency.hpp"
#include "billing/ingest/price_recorder.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "daemon/config/toml/error.hpp"
#include "daemon/metering/missing_plans.hpp"
#include "daemon/metering/operations.hpp"
#include "daemon/metering/status.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cstring>
#include <future>

namespace allot::metering {
namespace {

constexpr Bounds kWaitingRequests{.each = 64, .total = 1024};
constexpr Bounds kWaitingSums{.each = 512, .total = 1024};  // all hosts may have one principal
constexpr std::chrono::milliseconds kTickEvery(250);
constexpr std::chrono::milliseconds kTickAfterAskingPools(50);

// Who asked for what and how it ended, one JSON object a line. Never what they were told. The file is opened
// each time, so it can be rotated by renaming it.
void log_access(const std::string& path, std::string_view who, const Json& request, std::string_view status) {
  constexpr std::size_t kMaxFieldBytes = 256;
  Json entry;
  entry["at"] = text::format_time(wall_clock::now_ms());
  entry["who"] = who;
  entry["status"] = status;
  for (const char* name : {"op", "tenant", "period", "line", "format", "kind", "id", "action", "path"}) {
    const auto field = request.find(name);
    if (field == request.end()) continue;
    if (field->is_number()) entry[name] = *field;
    if (field->is_string()) entry[name] = field->get_ref<const std::string&>().substr(0, kMaxFieldBytes);
  }
  const std::string line = entry.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0 || std::cmp_not_equal(::write(file, line.data(), line.size()), line.size())) {
    spdlog::error("cannot write {} ({}): {}", path, std::strerror(errno), line);
  }
  if (file >= 0) close(file);
}

Json refusal(std::string_view status, std::string_view message) {
  return {{"status", status}, {"message", text::printable(message)}};
}

Json answer(const std::function<Json()>& operation) {
  try {
    Json reply = operation();
    reply.emplace("status", "ok");
    return reply;
  } catch (const billing::BillingError& error) {
    return refusal(error.status(), error.what());
  } catch (const Json::type_error& error) {
    return refusal("invalid", error.what());
  } catch (const log::Corrupt& error) {
    return refusal("corrupt", error.what());
  } catch (const billing::DatabaseError& error) {
    return refusal(
        "corrupt",
        fmt::format("the billing projection: {}; `allot billing rebuild` makes it again", error.what()));
  } catch (const std::exception& error) {
    return refusal("unavailable", error.what());
  }
}

// The engine has checked the plans that tenants are on. An earlier one still prices an invoice that is open.
void check_past_plans(billing::Projection& projection, const billing::Catalog& catalog) {
  for (const ledger::TenantPtr& tenant : catalog.tenants->page()) {
    if (!has_had_a_missing_plan(catalog, *tenant)) continue;
    billing::TenantAccount account(projection, catalog, tenant->name(), wall_clock::now());
    const std::optional<billing::Line> line = open_fee_of_missing_plan(account);
    if (!line) continue;
    throw billing::BillingError(
        "invalid",
        fmt::format(
            "there is no plan {}, but the tenant {} had it in {}; keep it until that invoice is closed",
            text::quote(line->plan->plan), text::quote(tenant->name()), billing::to_text(line->period)));
  }
}

billing::Projection& caught_up(billing::Projection& projection) {
  if (!projection.discard_reason().empty()) {
    spdlog::warn("rebuilding the billing projection from the facts ({})", projection.discard_reason());
  }
  try {
    projection.catch_up();
  } catch (const billing::DatabaseError& error) {
    spdlog::warn("rebuilding the billing projection from the facts ({})", error.what());
    projection.rebuild();
  }
  return projection;
}

}  // namespace

struct Service::Parts {
  Parts(const std::filesystem::path& directory, const config::MeteringSettings& settings, billing::Keys keys,
        log::Disk& disk, QuotaLink& link)
      : link(link),
        is_in_fleet(std::filesystem::exists(fleet_mark(directory))),
        fact_log(disk, billing::facts_directory(directory / "ledger"), std::move(keys)),
        charged_through(link.charged_through(fact_log.durable())),
        projection(fact_log, directory / "billing" / "projection.db", [this] { ingest_priority.give_way(); }),
        access_log(directory / "access.log"),
        prices(caught_up(projection)),
        ingest(projection, link, charged_through, ingest_priority, adopt(settings)),
        billing_state(projection, ingest, link, with_tenants(settings),
                      is_in_fleet ? Placer(not_yet_placed) : Placer(), directory / "fleet" / "sums.db"),
        worker(std::in_place, "allot-billing", [this] { return tick(); }) {}

  ~Parts() {
    worker.reset();
    billing_state.stop();
  }

  std::chrono::milliseconds tick() {
    billing_state.tick();
    return billing_state.budgets().awaits_pools() ? kTickAfterAskingPools : kTickEvery;
  }

  // On the billing thread once that runs, so that no invoice is closed while the prices change.
  config::MeteringSettings adopt(const config::MeteringSettings& settings) {
    const char* section = "[billing]";
    try {
      projection.catch_up();
      billing::check_currency(projection, *settings.catalog);
      section = "[[meter]]";
      billing::check_measures(projection, *settings.catalog);
      section = "[[plan]]";
      // In a fleet, only a tenant's billing host knows what is closed. There a close is refused instead.
      if (!is_in_fleet && !settings.has_fleet_plans)
        check_past_plans(projection, *with_tenants(settings).catalog);
      section = "[[price]]";
      for (const std::string& name :
           prices.record(*settings.catalog, wall_clock::now(), settings.has_fleet_prices)) {
        spdlog::warn("the terms of price {} have changed; open invoices follow, closed ones do not",
                     text::quote(name));
      }
    } catch (const billing::BillingError& refusal) {
      throw config::ConfigError(section, text::printable(refusal.what()));
    }
    billing::record_currency(projection, *settings.catalog, wall_clock::now());
    return with_tenants(settings);
  }

  [[nodiscard]] config::MeteringSettings with_tenants(config::MeteringSettings settings) const {
    auto catalog = std::make_shared<billing::Catalog>(*settings.catalog);
    catalog->tenants = &link.tenants();
    settings.catalog = std::move(catalog);
    return settings;
  }

  QuotaLink& link;
  const bool is_in_fleet;
  IngestPriority ingest_priority;
  billing::FactLog fact_log;
  const Position charged_through;  // asked before anything is appended, which could hide a loss
  billing::Projection projection;
  const std::string access_log;
  billing::PriceRecorder prices;
  Ingest ingest;
  BillingState billing_state;
  std::optional<Worker> worker;
};

Service::Service(const std::filesystem::path& data_directory, const config::MeteringSettings& settings,
                 std::shared_ptr<const crypto::Keyring> keys, log::Disk& disk, QuotaLink& link)
    : parts_(std::make_unique<Parts>(data_directory, settings, std::move(keys), disk, link)) {}

Service::~Service() = default;

void Service::with_state(const std::function<void(BillingState&)>& task) {
  const auto done = std::make_shared<std::promise<void>>();
  parts_->worker->post([this, &task, done] {
    try {
      task(parts_->billing_state);
      done->set_value();
    } catch (...) {
      done->set_exception(std::current_exception());
    }
    return true;
  });
  done->get_future().get();
}

void Service::reconfigure(const config::MeteringSettings& settings) {
  with_state([&](BillingState& state) {
    state.finish_commits();
    state.reconfigure(parts_->adopt(settings));
  });
}

void Service::on_tenants(std::vector<std::string> tenants) {
  parts_->worker->post([this, tenants = std::move(tenants)] {
    for (const std::string& tenant : tenants) parts_->billing_state.budgets().on_change(tenant);
    return true;
  });
}

void Service::ingest(config::PrincipalPtr producer, Body body, Batch::Done done) {
  if (producer->has_scope(config::kIngestScope))
    return parts_->ingest.submit(std::move(producer), std::move(body), std::move(done));
  note_refusal(producer->name, {{"op", "ingest"}});
  done(std::make_shared<Batch>(
      Batch{.refusal_status = "forbidden",
            .refusal_message = producer->name + " needs a [[principal]] with the scope ingest"}));
}

std::vector<std::string> Service::operation_names() {
  std::vector<std::string> names;
  for (const BillingOperation& operation : operations()) names.emplace_back(operation.name);
  return names;
}

void Service::request(config::PrincipalPtr caller, Json request, const Reply& reply) {
  const auto operation = std::ranges::find(operations(), request.value("op", ""), &BillingOperation::name);
  if (operation == operations().end()) return reply(refusal("invalid", "metering has no such op"));
  if (!caller->has_scope(operation->scope)) {
    note_refusal(caller->name, request);
    return reply(refusal("forbidden", fmt::format("{} needs a [[principal]] with the scope {}", caller->name,
                                                  operation->scope)));
  }
  // Naming a tenant that is out of reach must not use up that tenant's queue.
  const Json tenant = request.value("tenant", Json());
  const std::string key = tenant.is_string() && caller->has_tenant(tenant.get<std::string>())
                              ? tenant.get<std::string>()
                              : key_of_principal(caller->name);
  auto task = [&parts = *parts_, operation, caller = std::move(caller), request = std::move(request), reply] {
    Json result = answer([&] { return operation->run({parts.billing_state, *caller, request}); });
    log_access(parts.access_log, caller->name, request, result["status"].get<std::string>());
    reply(std::move(result));
    return true;
  };
  if (!parts_->worker->post(key, std::move(task), 1, kWaitingRequests))
    reply(refusal("busy", "too many requests of this tenant are waiting"));
}

void Service::take_sums(config::PrincipalPtr sender, std::string message, const Reply& reply) {
  const std::string key = key_of_principal(sender->name);
  auto task = [&parts = *parts_, sender = std::move(sender), message = std::move(message), reply] {
    reply(answer([&] { return parts.billing_state.take_sums(*sender, message); }));
    return true;
  };
  if (!parts_->worker->post(key, std::move(task), 1, kWaitingSums))
    reply(refusal("busy", "too many sums are waiting"));
}

void Service::await_backlog() { parts_->ingest.await_backlog(); }

void Service::place_by(Placer placer) { parts_->billing_state.place_by(std::move(placer)); }

const billing::FactLog& Service::facts() const { return parts_->fact_log; }

std::int64_t Service::rolled_up_through_ms() const { return parts_->billing_state.rolled_up_through_ms(); }

std::int64_t Service::rolled_up_prices_ms() const { return parts_->billing_state.rolled_up_prices_ms(); }

void Service::note_refusal(std::string_view who, const Json& request) const {
  log_access(parts_->access_log, who, request, "forbidden");
}

std::optional<std::int64_t> Service::behind_since_ms() const { return parts_->ingest.behind_since_ms(); }

Json Service::status() const { return status_of(parts_->ingest, parts_->billing_state, parts_->fact_log); }

}  // namespace allot::metering
