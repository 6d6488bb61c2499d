#pragma once

#include "billing/facts/refused.hpp"
#include "billing/ingest/intake.hpp"
#include "billing/ingest/price_recorder.hpp"
#include "billing/invoice/account.hpp"
#include "billing/invoice/reports.hpp"
#include "daemon/config/config.hpp"
#include "tests/unit/ledger/log/crashable_disk.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>

namespace allot::billing {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string>;

inline const std::string kTokens = "[[meter]]\nname = 'tokens'\nunit = 'token'\n";
inline const std::string kMetered =
    "quota = [{name = 'q/*', limit = 1}]\n" + kTokens + "quota = 'q/{tenant}'\n";
inline const std::string kAtOne = kTokens + "[[price]]\nmeter = 'tokens'\nversion = 'a'\nunit_price = '1'\n";
inline const std::string kTiers =
    "tiers = [{up_to = 5, unit_price = '7'}, {up_to = 10, unit_price = '6.50'}, {unit_price = '6'}]\n";
inline const std::string kByVolume =
    kTokens + "[[price]]\nmeter = 'tokens'\nversion = 'a'\nmodel = 'volume'\n" + kTiers;

inline std::string usage_event(std::string_view id, std::string_view quantity,
                               std::string_view time = "2024-01-15T10:00:00Z",
                               std::string_view more_data = "", std::string_view tenant = "acme") {
  return fmt::format(
      R"({{"specversion":"1.0","id":"{}","source":"gw","type":"tokens","subject":{},"time":"{}","data":{{"quantity":"{}"{}}}}})",
      id, json_string(tenant), time, quantity, more_data);
}

// At ten o'clock on a day of 2025, such as "04-16".
inline std::string used_on(std::string_view day, std::string_view quantity, std::string_view more_data = "") {
  return usage_event(day, quantity, fmt::format("2025-{}T10:00:00Z", day), more_data);
}

inline std::string price(std::string_view version, std::string_view terms, std::string_view from = "") {
  return fmt::format("[[price]]\nmeter = 'tokens'\nversion = '{}'\n{}\n{}{}\n", version, terms,
                     from.empty() ? "" : "from = ", from);
}

inline std::string correction(std::string_view id, std::string_view original, std::string_view difference) {
  return usage_event(id, difference, "2024-03-20T00:00:00Z",
                     fmt::format(R"(,"corrects":"{}","reason":"outage")", original));
}

inline Texts column(const json& rows, const char* name) {
  Texts cells;
  for (const json& row : rows)
    cells.push_back(row[name].is_string() ? row[name].get<std::string>() : row[name].dump());
  return cells;
}

inline Period month(std::string_view text) { return parse_period(text).value(); }

inline std::string file_bytes(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

// Billing on a disk that can fail, with the clock in the test's hands. Only the projection is a real file.
class Billing : public testing::Test {
 protected:
  Billing() {
    std::string name = std::filesystem::temp_directory_path() / "allot-billing-XXXXXX";
    folder = mkdtemp(name.data());
  }
  ~Billing() override {
    stop();
    std::filesystem::remove_all(folder);
  }

  void stop() {
    intake.reset();
    projection.reset();
    fact_log.reset();
  }

  void start(const std::string& toml = "") {
    stop();
    if (!toml.empty()) catalog = config::parse(toml, "test.toml").metering.catalog;
    fact_log.emplace(*used_disk, facts_path, keys);
    projection.emplace(*fact_log, folder + "/billing/projection.db", [] {}, limits);
    projection->catch_up();
    PriceRecorder(*projection).record(*catalog, now);
    intake.emplace(*fact_log, *projection, charged_through,
                   [this](const std::vector<Charge>& charges, Position through) {
                     for (const Charge& charge : charges) {
                       charged[charge.quota] += charge.units;
                       charged_by_window[{charge.window_end_ms, charge.quota}] += charge.units;
                     }
                     charged_through = through;
                   });
  }

  void start_on_real_disk(const std::string& toml) {
    stop();
    real_disk = log::open_disk(log::IoChoice::pwrite).disk;
    used_disk = real_disk.get();
    facts_path = folder + "/facts";
    start(toml);
  }

  void rebuild() {
    stop();
    std::filesystem::remove_all(folder + "/billing");
    start();
  }

  // Each answer as its verdict, or its code if it is invalid.
  Texts send(const Texts& events, std::string_view actor = "tester") {
    entries.clear();
    intake->begin(catalog, now);
    for (const std::string& text : events)
      intake->add(entries.emplace_back(Entry{text, parser.parse(text)}), actor);
    intake->commit();
    Texts answers;
    for (const Entry& entry : entries)
      answers.emplace_back(entry.verdict == Verdict::invalid ? entry.event.problem.code
                                                             : to_text(entry.verdict));
    return answers;
  }

  std::vector<SetAside> letters(bool with_resolved = false) {
    projection->catch_up();
    return list_set_aside(*projection, {std::string(kDeadLetter), with_resolved, 0, SIZE_MAX},
                          [](std::string_view) { return true; });
  }
  Texts states_of_letters(bool with_resolved = false) {
    Texts states;
    for (const SetAside& item : letters(with_resolved)) states.push_back(item.state);
    return states;
  }
  void discard(const SetAside& item) {
    intake->begin(catalog, now);
    intake->resolve(item, {"discard", "discarded", "tester"});
    intake->commit();
  }

  TenantAccount account(const std::string& tenant = "acme") {
    projection->catch_up();
    return {*projection, *catalog, tenant, now};
  }
  json invoice(std::string_view period = "2024-01") { return account().document(month(period)); }
  std::string total(std::string_view period = "2024-01") { return invoice(period)["total"]; }

  // "ok", or the refusal's status and message.
  std::string close(std::string_view period = "2024-01", absl::Duration after = absl::Hours(2)) {
    now += after;
    try {
      account().close(month(period), "tester");
      return "ok";
    } catch (const BillingError& refusal) {
      return fmt::format("{}: {}", refusal.status(), refusal.what());
    }
  }

  std::string words(std::string_view period, std::size_t line) {
    TenantAccount ledger_state = account();
    std::string joined;
    for (const json& sentence :
         explain_line(ledger_state, month(period), line, {}).value("explanation", json()))
      joined += sentence.get<std::string>() + ' ';
    return joined;
  }

  Texts explained_ids(std::string_view period, std::size_t line) {
    Texts ids;
    TenantAccount ledger_state = account();
    for (FactRef from;;) {
      const json page = explain_line(ledger_state, month(period), line, from);
      for (const json& fact : page["facts"]) ids.push_back(fact["id"]);
      if (page["next"].is_null()) return ids;
      from = FactRef::parse(page["next"].get<std::string>()).value();
    }
  }

  std::string folder;
  log::CrashableDisk disk;
  std::unique_ptr<log::Disk> real_disk;
  log::Disk* used_disk = &disk;
  std::string facts_path = "/facts";
  Keys keys;
  absl::Time now = parse_timestamp("2024-06-01T00:00:00Z").value();
  std::shared_ptr<const Catalog> catalog;
  std::optional<FactLog> fact_log;
  std::optional<Projection> projection;
  std::optional<Intake> intake;
  EventParser parser;
  std::deque<Entry> entries;
  std::map<std::string, std::int64_t> charged;
  std::map<QuotaWindow, std::int64_t> charged_by_window;
  ProjectionLimits limits;
  Position charged_through = 0;
};

// Every month of 2025 is over.
class BillingIn2025 : public Billing {
 protected:
  BillingIn2025() { now = parse_timestamp("2026-02-01T00:00:00Z").value(); }

  Texts amounts(std::string_view period = "2025-04") { return column(invoice(period)["lines"], "amount"); }
};

}  // namespace allot::billing
