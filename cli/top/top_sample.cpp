#include "cli/top/top_sample.hpp"

#include "base/text/units.hpp"

#include <fstream>

namespace allot::cli {
namespace {

constexpr std::size_t kMostTopRows = 1000;
constexpr unsigned kMostTopPages = 16;
constexpr std::chrono::seconds kTopPatience(5);

Json answer_to(const CommandContext& context, const Json& request) try {
  return context.call(request, kTopPatience);
} catch (const Failure& failure) {
  return failure.reply();
}

// Returns whether that was all of them.
bool read_some_rows(const CommandContext& context, Json request,
                    const std::function<void(const Json&)>& take) {
  std::size_t rows = 0;
  for (unsigned pages = 0; pages < kMostTopPages && rows < kMostTopRows; ++pages) {
    const Json page = answer_to(context, request);
    if (page.at("status") != "ok") return false;
    for (const Json& row : page.at("rows")) take(row);
    rows += page["rows"].size();
    request["after"] = page.value("next", Json());
    if (request["after"].is_null()) return true;
  }
  return false;
}

void read_top_quotas(const CommandContext& context, const std::string& prefix, TopSample& sample) {
  const auto take = [&](const Json& row) {
    sample.quotas[row.at("quota")] = {.name = row["quota"],
                                      .kind = row.at("kind"),
                                      .limit = row.at("limit"),
                                      .committed = row.at("committed"),
                                      .reserved = row.at("reserved"),
                                      .waiters = row.at("queue_length"),
                                      .grants = row.at("grants"),
                                      .refusals = row.at("refusals")};
    if (row.contains("money_places")) sample.money_places[row["quota"]] = row["money_places"];
  };
  sample.all_quotas = read_some_rows(context, {{"op", "list"}, {"prefix", prefix}}, take);
  // The daemon knows which quotas are fullest. That is of the host's own, and only its users may ask.
  if (sample.status.contains("domain")) return;
  read_some_rows(context, {{"op", "watched"}, {"prefix", prefix}}, take);
}

std::string command_of(std::uint32_t pid) {
  std::string command;
  std::ifstream file("/proc/" + std::to_string(pid) + "/comm");
  std::getline(file, command);
  return command;
}

void read_top_holders(const CommandContext& context, const std::string& prefix, TopSample& sample) {
  std::map<std::uint32_t, TopHolder> by_pid;
  sample.all_holds = read_some_rows(context, {{"op", "holds"}, {"quota", prefix}}, [&](const Json& row) {
    TopHolder& holder = by_pid[row.at("pid").is_null() ? 0 : row["pid"].get<std::uint32_t>()];
    ++holder.holds;
    holder.since_ms = std::min(holder.since_ms, text::parse_time(row.at("since").get<std::string>()));
    for (const auto& [quota, amount] : row.at("quotas").items())
      holder.units[quota] += amount.get<std::uint64_t>();
    sample.money_places.merge(row.value("money_places", std::map<std::string, int>()));
  });
  for (auto& [pid, holder] : by_pid) {
    if (pid != 0) holder.pid = pid;
    holder.command = command_of(pid);
    sample.holders.push_back(std::move(holder));
  }
  std::ranges::stable_sort(sample.holders, std::greater(), &TopHolder::holds);
}

void find_rates(TopSample& sample, const TopSample& before) {
  if (!before.has_figures()) return;
  const double seconds = std::chrono::duration<double>(sample.taken_at - before.taken_at).count();
  // A count falls at a restart or an eviction.
  const auto rate = [&](std::uint64_t now, std::uint64_t then) {
    return static_cast<double>(now < then ? now : now - then) / seconds;
  };
  sample.grant_rate = rate(sample.status.at("reserves"), before.status.at("reserves"));
  sample.refusal_rate = rate(sample.status.at("refusals"), before.status.at("refusals"));
  for (auto& [name, quota] : sample.quotas) {
    const auto seen = before.quotas.find(name);
    const bool is_new = seen == before.quotas.end();
    if (is_new && !before.all_quotas) continue;  // it may only have been left out
    quota.grant_rate = rate(quota.grants, is_new ? 0 : seen->second.grants);
    quota.refusal_rate = rate(quota.refusals, is_new ? 0 : seen->second.refusals);
  }
}

Json known_or_null(const auto& value) { return value ? Json(*value) : Json(); }

}  // namespace

TopSample take_top_sample(const CommandContext& context, const std::string& prefix,
                          const TopSample& before) try {
  TopSample sample{.status = answer_to(context, {{"op", "status"}})};
  if (!sample.has_figures()) return sample;
  sample.taken_at = std::chrono::steady_clock::now();
  read_top_quotas(context, prefix, sample);
  // Holds are listed only once the ledger can take what clients have done.
  sample.all_holds = sample.status["status"] == "ok";
  if (sample.all_holds) read_top_holders(context, prefix, sample);
  sample.wall_ms = std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  find_rates(sample, before);
  return sample;
} catch (const Error& error) {
  return {.status = {{"status", to_string(error.status())}, {"message", error.what()}}};
}

Json TopSample::json() const {
  Json frame{{"as_of", text::format_time(wall_ms)},
             {"grants_per_second", known_or_null(grant_rate)},
             {"refusals_per_second", known_or_null(refusal_rate)},
             {"quotas", Json::array()},
             {"holders", Json::array()},
             {"all_quotas", all_quotas},
             {"all_holds", all_holds}};
  for (const char* member : {"status", "message", "clients", "holds", "reclaim_lag_ms", "ledger_lag_ms"}) {
    if (status.contains(member)) frame[member] = status[member];
  }
  for (const auto& [name, quota] : quotas) {
    frame["quotas"].push_back({{"quota", name},
                               {"kind", quota.kind},
                               {"limit", quota.limit},
                               {"committed", quota.committed},
                               {"reserved", quota.reserved},
                               {"queue_length", quota.waiters},
                               {"grants", quota.grants},
                               {"refusals", quota.refusals},
                               {"grants_per_second", known_or_null(quota.grant_rate)},
                               {"refusals_per_second", known_or_null(quota.refusal_rate)}});
  }
  for (const TopHolder& holder : holders) {
    frame["holders"].push_back({{"pid", known_or_null(holder.pid)},
                                {"command", holder.command.empty() ? Json() : Json(holder.command)},
                                {"holds", holder.holds},
                                {"since", text::format_time(holder.since_ms)},
                                {"quotas", holder.units}});
  }
  return frame;
}

}  // namespace allot::cli
