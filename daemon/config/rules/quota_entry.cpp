#include "daemon/config/rules/quota_entry.hpp"

#include "base/text/printable.hpp"
#include "daemon/config/rules/name.hpp"

#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <thread>

namespace allot::config {
namespace {

constexpr std::size_t kMaxSoftThresholds = 8;
constexpr std::chrono::milliseconds kShortestWindow{100};

// Reads a rule's keys through its chain of entries, and notes where each came from.
class Inheritance {
 public:
  Inheritance(std::span<const QuotaEntry* const> chain, Rule& rule) : chain_(chain), rule_(rule) {}

  [[nodiscard]] const Section& own() const { return chain_.front()->section; }

  // The nearest section that sets `key`, else the rule's own.
  const Section& from(std::string_view key) {
    for (const QuotaEntry* entry : chain_) {
      if (!entry->section.has(key)) continue;
      rule_.origins.push_back({std::string(key), entry->name, entry->section.place(key)});
      return entry->section;
    }
    return own();
  }

  // The nearest entry that names a kind, or implies one by its rate, decides.
  QuotaKind kind() {
    for (const QuotaEntry* entry : chain_) {
      if (entry->section.has("kind")) {
        const std::size_t kind = *from("kind").choice("kind", {"budget", "capacity", "concurrency", "rate"});
        if (kind == 0) rule_.money_places = entry->budget_places;
        return static_cast<QuotaKind>(std::max<std::size_t>(kind, 1));
      }
      if (entry->section.has("rate")) return QuotaKind::rate;
    }
    return QuotaKind::capacity;
  }

  // A budget's is money.
  std::optional<std::uint64_t> amount(const Section& section, std::string_view key, std::uint64_t least) const
      try {
    if (!rule_.is_budget() || !section.has(key)) return section.amount(key, least, kMaxLimit);
    const std::uint64_t units = text::parse_money(section.decimal(key)->text(), rule_.money_places);
    if (units < least || units > kMaxLimit)
      throw text::BadInput(
          fmt::format("it must be from {} to {}", rule_.amount_text(least), rule_.amount_text(kMaxLimit)));
    return units;
  } catch (const text::BadInput& error) {
    fail(section, key, fmt::format("{}: {}", key, error.what()));
  }

  // A key that does not apply is an error if the rule sets it itself, and is otherwise not inherited.
  void forbid(std::string_view key, std::string_view reason) const {
    if (own().has(key)) fail(own(), key, fmt::format("{} does not apply: {}", key, reason));
  }

  [[noreturn]] void fail(const Section& section, std::string_view key, std::string_view reason) const {
    section.fail(key, fmt::format("quota {}: {}", text::quote(rule_.name), reason));
  }

 private:
  std::span<const QuotaEntry* const> chain_;
  Rule& rule_;
};

void read_rate(Inheritance& keys, Rule& rule) {
  keys.forbid("limit",
              R"(a rate has a burst instead; for a limit, leave rate out and set kind = "capacity")");
  keys.forbid("window", "a rate refills steadily and has no window");
  keys.forbid("guarantee", "a rate cannot be guaranteed");
  const Section& section = keys.from("rate");
  if (!section.has("rate") || !section.node("rate")->is_string()) {
    keys.fail(section, "rate",
              R"(rate: it needs a count and a period; write it like "100/s", "10/30s" or "5GiB/min")");
  }
  WrittenRate written{};
  try {
    written = parse_rate(*section.string("rate"));
  } catch (const text::BadInput& error) {
    keys.fail(section, "rate", error.what());
  }
  rule.rate = written.rate;
  rule.limit = keys.from("burst").amount("burst", 1, kMaxLimit).value_or(written.count);
}

void read_limit(Inheritance& keys, Rule& rule) {
  keys.forbid("rate", fmt::format("the kind is {}", to_string(rule.kind)));
  keys.forbid("burst", "only a rate has a burst");
  const std::optional<std::uint64_t> limit = keys.amount(keys.from("limit"), "limit", 0);
  if (!limit) keys.fail(keys.own(), "name", "it needs a limit or a rate");
  rule.limit = *limit;
  const Section& section = keys.from("guarantee");
  rule.guarantee = keys.amount(section, "guarantee", 0).value_or(0);
  if (rule.guarantee > rule.limit) {
    keys.fail(section, "guarantee",
              fmt::format("its guarantee of {} is above its own limit of {}", rule.guarantee, rule.limit));
  }
}

std::optional<Window> read_window(Inheritance& keys) {
  const Section& section = keys.from("window");
  if (section.has("window") && !section.node("window")->is_string()) {
    keys.fail(section, "window", R"(window must be in quotes, like "day" or "30s")");
  }
  const std::string written = section.string("window").value_or("none");
  if (written.find_first_of("0123456789") != std::string::npos) {
    return Window{.unit = Window::Unit::fixed, .length = *section.duration("window", kShortestWindow)};
  }
  if (written == "none") return std::nullopt;
  const auto* found = std::ranges::find(Window::kUnitNames, written);
  if (found == Window::kUnitNames.end() || written == "fixed") {
    keys.fail(section, "window",
              fmt::format(
                  R"(window cannot be {}; use minute, hour, day, week, month, year or a duration like "30s")",
                  text::quote(written)));
  }
  return Window{.unit = static_cast<Window::Unit>(found - Window::kUnitNames.begin())};
}

void read_time_zone(Inheritance& keys, Rule& rule) {
  const absl::TimeZone utc = absl::UTCTimeZone();
  if (rule.window && rule.window->unit != Window::Unit::fixed) {
    rule.window->zone = keys.from("time_zone").time_zone("time_zone").value_or(utc);
  } else if (keys.own().time_zone("time_zone").value_or(utc) != utc) {
    keys.forbid("time_zone", "only a window of minute, hour, day, week, month or year has a time zone");
  }
}

// A TOML date, or one in quotes.
std::optional<absl::CivilDay> date_in(const toml::node& node) {
  if (const std::optional<toml::date> date = node.value_exact<toml::date>())
    return absl::CivilDay(date->year, date->month, date->day);
  const std::string written = node.value_exact<std::string>().value_or("");
  absl::CivilDay day;
  return absl::ParseCivilTime(written, &day) && absl::FormatCivilTime(day) == written ? std::optional(day)
                                                                                      : std::nullopt;
}

void read_anchor(Inheritance& keys, Rule& rule) {
  const Window::Unit unit = rule.window ? rule.window->unit : Window::Unit::fixed;
  if (unit != Window::Unit::week && unit != Window::Unit::month && unit != Window::Unit::year)
    return keys.forbid("anchor", "only a window of week, month or year has an anchor");
  const Section& section = keys.from("anchor");
  if (!section.has("anchor")) return;
  const std::optional<absl::CivilDay> date = date_in(*section.node("anchor"));
  if (!date)
    keys.fail(section, "anchor", R"(anchor must be a date on which a window starts, like "2024-03-17")");
  rule.window->anchor_on(*date);
}

void read_durability(Inheritance& keys, Rule& rule) {
  const bool capacity = rule.kind == QuotaKind::capacity;
  const Section& section = capacity ? keys.from("durability") : keys.own();
  if (section.choice("durability", {"async", "strict"}).value_or(0) == 0) {
    keys.forbid("durability_step", R"(it needs durability = "strict")");
    return;
  }
  if (!capacity) keys.forbid("durability", "only a capacity quota can be strict");
  rule.strict_step = keys.amount(keys.from("durability_step"), "durability_step", 1)
                         .value_or(std::max<std::uint64_t>(rule.limit / 100, 1));
}

std::vector<std::uint8_t> read_soft(Inheritance& keys) {
  const Section& section = keys.from("soft");
  std::vector<std::uint8_t> percents;
  for (const toml::node* element : section.elements("soft")) {
    std::int64_t percent = element->value_exact<std::int64_t>().value_or(0);
    std::string written = element->value_exact<std::string>().value_or("");
    if (written.ends_with('%')) written.pop_back();
    if ((element->is_string() && !absl::SimpleAtoi(written, &percent)) || percent < 1 || percent > 100) {
      keys.fail(section, "soft", R"(soft takes whole percentages from 1 to 100, like 80, "80%" or [80, 95])");
    }
    percents.push_back(static_cast<std::uint8_t>(percent));
  }
  std::ranges::sort(percents);
  percents.erase(std::unique(percents.begin(), percents.end()), percents.end());
  if (percents.size() > kMaxSoftThresholds) {
    keys.fail(section, "soft", fmt::format("soft takes at most {} thresholds", kMaxSoftThresholds));
  }
  return percents;
}

void read_policy(Inheritance& keys, Rule& rule) {
  if (const auto overrun = keys.from("overrun").choice("overrun", {"refuse", "charge"})) {
    rule.charge_overrun = *overrun == 1;
  }
  if (const auto weight = keys.from("weight").integer("weight", 1, UINT16_MAX)) {
    rule.weight = static_cast<std::uint16_t>(*weight);
  }
  if (const auto priority = keys.from("priority").integer("priority", INT16_MIN, INT16_MAX)) {
    rule.priority = static_cast<std::int16_t>(*priority);
  }
  rule.shadow = keys.from("mode").choice("mode", {"enforce", "shadow"}) == 1U;
  rule.soft_percents = read_soft(keys);
}

void read_placement(Inheritance& keys, Rule& rule) {
  if (keys.from("scope").choice("scope", {"host", "fleet"}) == 1U) rule.scope = Scope::fleet;
  const Section& section = keys.from("home");
  rule.home = section.string("home").value_or("");
  if (section.has("home") && (rule.home.empty() || rule.home.size() > kMaxHostNameBytes))
    keys.fail(section, "home", fmt::format("home is a host's name, of 1 to {} bytes", kMaxHostNameBytes));
  // One authority needs no lender.
  if (!rule.home.empty()) rule.scope = Scope::host;
  if (rule.scope == Scope::fleet) {
    rule.borrow = keys.amount(keys.from("borrow"), "borrow", 0).value_or(0);
  } else {
    keys.forbid("borrow", R"(it needs scope = "fleet", and no home)");
  }
}

const char* obstacle_to_shards(const Rule& rule) {
  if (rule.kind == QuotaKind::rate) return "a rate is one bucket";
  if (rule.scope == Scope::fleet) return "a fleet's quota is spread over its hosts already";
  if (rule.is_budget()) return "a budget may have to stop at a tenant's credit";
  if (rule.strict_step != 0) return "a strict quota has one ceiling";
  if (rule.shadow) return "a quota in shadow mode has no limit to divide";
  return nullptr;
}

void read_shards(Inheritance& keys, Rule& rule) {
  const char* const obstacle = obstacle_to_shards(rule);
  if (obstacle != nullptr && !keys.own().has("shards")) return;
  const Section& section = keys.from("shards");
  if (section.has("shards") && section.node("shards")->is_string()) {
    static_cast<void>(section.choice("shards", {"auto"}));
    rule.shards = std::clamp(std::thread::hardware_concurrency(), 1U, kMaxShards);
  } else {
    rule.shards = static_cast<std::uint32_t>(section.integer("shards", 1, kMaxShards).value_or(1));
  }
  if (obstacle != nullptr && section.node("shards")->value_or(0) != 1) keys.forbid("shards", obstacle);
}

}  // namespace

QuotaEntry::QuotaEntry(Section quota, int budget_places)
    : section(std::move(quota)), budget_places(budget_places) {
  section.allow({"name",     "kind",   "limit",   "window",     "time_zone",
                 "rate",     "burst",  "overrun", "guarantee",  "weight",
                 "priority", "mode",   "soft",    "durability", "durability_step",
                 "scope",    "borrow", "home",    "shards",     "anchor"});
  name = section.required("name", section.string("name"));
  if (const std::optional<std::string> problem = name_problem(name)) {
    section.fail("name", fmt::format("{} cannot name a quota: {}", text::quote(name), *problem));
  }
  for (const std::string_view part : name_parts(name)) {
    if (part != "*" && part.find('*') != std::string_view::npos) {
      section.fail("name",
                   fmt::format("in {}, * must stand for a whole part, as in tokens/*", text::quote(name)));
    }
  }
}

Rule resolve_rule(std::span<const QuotaEntry* const> chain) {
  Rule rule{.name = chain.front()->name, .place = chain.front()->section.place("name")};
  rule.is_template = rule.name.find('*') != std::string::npos;
  Inheritance keys(chain, rule);
  rule.kind = keys.kind();
  if (rule.kind == QuotaKind::rate) {
    read_rate(keys, rule);
  } else {
    read_limit(keys, rule);
  }
  if (rule.kind == QuotaKind::capacity) rule.window = read_window(keys);
  if (rule.kind == QuotaKind::concurrency) keys.forbid("window", "concurrency comes back when a hold ends");
  read_time_zone(keys, rule);
  read_anchor(keys, rule);
  read_durability(keys, rule);
  read_policy(keys, rule);
  read_placement(keys, rule);
  read_shards(keys, rule);
  return rule;
}

}  // namespace allot::config
