#include "daemon/metering/service.hpp"

#include "daemon/metering/access_log.hpp"
#include "daemon/metering/operations.hpp"
#include "ledger/billing/price_recorder.hpp"
#include "ledger/billing/refused.hpp"
#include "ledger/text/printable.hpp"

#include <absl/time/clock.h>
#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <future>

namespace allot::metering {
namespace {

constexpr Bounds kWaitingRequests{.each = 64, .total = 1024};
constexpr std::chrono::milliseconds kTickEvery(250);

Json refusal(std::string_view status, std::string_view message) {
  return {{"status", status}, {"message", text::printable(message)}};
}

Json answer(const Operation& operation, const Call& call) {
  try {
    Json reply = operation.run(call);
    reply.emplace("status", "ok");
    return reply;
  } catch (const billing::Refused& error) {
    return refusal(error.status(), error.what());
  } catch (const Json::type_error& error) {
    return refusal("invalid", error.what());
  } catch (const log::Corrupt& error) {
    return refusal("corrupt", error.what());
  } catch (const billing::DatabaseError& error) {
    return refusal("corrupt", fmt::format("{}; `allot billing rebuild` makes it again", error.what()));
  } catch (const std::exception& error) {
    return refusal("unavailable", error.what());
  }
}

billing::Projection& caught_up(billing::Projection& projection) {
  if (!projection.discard_reason().empty()) {
    spdlog::warn("rebuilding the billing projection from the facts ({})", projection.discard_reason());
  }
  projection.catch_up();
  return projection;
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

void add_ingest_figures(Json& status, const IngestFigures& figures) {
  std::uint64_t events = 0;
  for (std::size_t i = 0; i < figures.verdicts.size(); ++i) {
    status["events"][std::string(billing::kVerdictNames[i])] = figures.verdicts[i];
    events += figures.verdicts[i];
  }
  for (const std::string name : {"duplicate", "conflict"}) {
    status[name + "_rate"] =
        status["events"][name].get<double>() / static_cast<double>(std::max<std::uint64_t>(events, 1));
  }
  status["queued_bytes"] = figures.queued_bytes;
}

}  // namespace

struct Service::Parts {
  Parts(const std::filesystem::path& directory, const config::MeteringSettings& settings, billing::Keys keys,
        log::Disk& disk, QuotaLink& link)
      : journal(disk, billing::facts_directory(directory / "ledger"), std::move(keys)),
        projection(journal, directory / "billing" / "projection.db"),
        access_log(directory / "access.log"),
        prices(caught_up(projection)),
        ingest(journal, projection, link, adopt(settings)),
        books(projection, ingest, link, settings,
              std::filesystem::exists(fleet_mark(directory)) ? Placer(not_yet_placed) : Placer()),
        worker("allot-books", [this] { books.tick(); }, kTickEvery) {}

  config::MeteringSettings adopt(const config::MeteringSettings& settings) {
    const std::lock_guard lock(prices_mutex);
    for (const std::string& name : prices.record(*settings.catalog, absl::Now())) {
      spdlog::warn("the terms of price {} have changed; open invoices follow, closed ones do not",
                   text::quote(name));
    }
    lateness_ms = absl::ToInt64Milliseconds(settings.catalog->lateness);
    return settings;
  }

  billing::Journal journal;
  billing::Projection projection;
  AccessLog access_log;
  std::atomic<std::int64_t> lateness_ms = 0;
  std::mutex prices_mutex;
  billing::PriceRecorder prices;
  Ingest ingest;
  Books books;
  Worker worker;  // stops first, as its tasks wait for `ingest`
};

Service::Service(const std::filesystem::path& data_directory, const config::MeteringSettings& settings,
                 std::shared_ptr<const crypto::Keyring> keys, log::Disk& disk, QuotaLink& link)
    : parts_(std::make_unique<Parts>(data_directory, settings, std::move(keys), disk, link)) {}

Service::~Service() = default;

void Service::reconfigure(const config::MeteringSettings& settings) {
  parts_->adopt(settings);
  const auto done = std::make_shared<std::promise<void>>();
  parts_->worker.post([this, &settings, done] {
    parts_->books.reconfigure(settings);
    done->set_value();
    return true;
  });
  done->get_future().wait();
}

void Service::ingest(config::PrincipalPtr producer, std::string body, Framing framing, Batch::Done done) {
  if (producer->has_scope(config::kIngestScope))
    return parts_->ingest.submit(std::move(producer), std::move(body), framing, std::move(done));
  note_refusal(producer->name, {{"op", "ingest"}});
  done(std::make_shared<Batch>(
      Batch{.refusal_status = "forbidden",
            .refusal_message = producer->name + " needs a [[principal]] with the scope ingest"}));
}

std::vector<std::string> Service::operation_names() {
  std::vector<std::string> names;
  for (const Operation& operation : operations()) names.emplace_back(operation.name);
  return names;
}

void Service::request(config::PrincipalPtr caller, Json request, const Reply& reply) {
  const auto operation = std::ranges::find(operations(), request.value("op", ""), &Operation::name);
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
                              : "\n" + caller->name;
  auto task = [&parts = *parts_, operation, caller = std::move(caller), request = std::move(request), reply] {
    Json result = answer(*operation, {parts.books, *caller, request});
    parts.access_log.write(caller->name, request, result["status"].get<std::string>());
    reply(std::move(result));
    return true;
  };
  if (!parts_->worker.post(key, std::move(task), 1, kWaitingRequests))
    reply(refusal("busy", "too many requests of this tenant are waiting"));
}

void Service::place_by(Placer placer) { parts_->books.place_by(std::move(placer)); }

const billing::Journal& Service::facts() const { return parts_->journal; }

std::int64_t Service::rolled_up_through_ms() const { return parts_->books.rolled_up_through_ms(); }

void Service::note_refusal(std::string_view who, const Json& request) const {
  parts_->access_log.write(who, request, "forbidden");
}

std::optional<std::int64_t> Service::behind_since_ms() const { return parts_->ingest.behind_since_ms(); }

Json Service::status() const {
  const std::int64_t now_ms = absl::ToUnixMillis(absl::Now());
  const IngestFigures ingest = parts_->ingest.figures();
  const BooksFigures books = parts_->books.figures();
  Json status;
  add_ingest_figures(status, ingest);
  status["ingest_lag_ms"] = std::max<std::int64_t>(0, now_ms - behind_since_ms().value_or(now_ms));
  const std::int64_t latest_ms =
      books.oldest_active_event ? absl::ToUnixMillis(*books.oldest_active_event) : now_ms;
  status["watermark_age_ms"] = books.tenants == 0 ? Json() : Json(now_ms - latest_ms + parts_->lateness_ms);
  status["projection_drift_bytes"] = parts_->journal.durable() - books.position;
  status["projection_mismatches"] = books.mismatches;
  status["tenants"] = books.tenants;
  status["facts"] = books.facts;
  status["corrections"] = books.corrections;
  status["open_dead_letters"] = books.open_dead_letters;
  status["open_conflicts"] = books.open_conflicts;
  status["invoices_closed"] = books.closed;
  status["close_latency_ms"] = or_null(books.last_close_ms);
  status["slowest_close_ms"] = or_null(books.slowest_close_ms);
  status["key_generation"] = parts_->journal.keys() ? Json(parts_->journal.keys()->generation()) : Json();
  const std::string& failure = ingest.failure.empty() ? books.failure : ingest.failure;
  status["failure"] = failure.empty() ? Json() : Json(failure);
  return status;
}

}  // namespace allot::metering
