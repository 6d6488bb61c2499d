#include "daemon/config/fleet_plans.hpp"

#include "base/text/printable.hpp"
#include "daemon/config/readers.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

namespace allot::config {
namespace {

// No name has a control character.
std::string toml_string(const std::string& text) {
  return '"' + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}) + '"';
}

std::string written_window(const std::optional<Window>& window) {
  if (!window) return "none";
  if (window->unit == Window::Unit::fixed) return fmt::format("{}ms", window->length.count());
  return std::string(Window::kUnitNames.at(static_cast<std::size_t>(window->unit)));
}

// It has every key that a plan may set, so that no host's templates can change them.
std::string written_quota(const Rule& rule, const billing::Catalog& catalog) {
  std::string keys = fmt::format(R"(name = {}, kind = "{}")", toml_string(rule.name),
                                 rule.is_budget() ? "budget" : to_string(rule.kind));
  if (rule.kind == QuotaKind::rate) {
    keys += fmt::format(R"(, rate = "{}", burst = {})", rule.rate.text(), rule.limit);
  } else if (rule.is_budget()) {
    keys += fmt::format(R"(, limit = "{}")", catalog.as_money(static_cast<std::int64_t>(rule.limit)).text());
  } else {
    keys += fmt::format(", limit = {}", rule.limit);
  }
  if (rule.kind == QuotaKind::capacity)
    keys += fmt::format(R"(, window = "{}")", written_window(rule.window));
  return fmt::format("{{{}, soft = [{}]}}", keys, fmt::join(rule.soft_percents, ", "));
}

// Equal terms give equal text, however they were spelt.
PlanTerms written_plan(const std::string& name, const MeteringSettings& metering, bool has_billing) {
  const billing::Catalog& catalog = *metering.catalog;
  const billing::Plan& plan = catalog.plans.at(name);
  std::string toml = fmt::format("name = {}\nfee = \"{}\"\nincluded = \"{}\"\nprepaid = {}\n",
                                 toml_string(name), plan.fee.text(catalog.currency_places),
                                 plan.included.text(catalog.currency_places), plan.prepaid);
  if (plan.low_credit)
    toml += fmt::format("low_credit = \"{}\"\n", plan.low_credit->text(catalog.currency_places));
  bool has_money = plan.fee.sign() != 0 || plan.included.sign() != 0 || plan.prepaid;
  std::vector<std::string> quotas;
  for (const auto& rule : metering.rules->rules_of_plan(name)) {
    quotas.push_back(written_quota(*rule, catalog));
    has_money |= rule->is_budget();
  }
  return {toml + fmt::format("quotas = [{}]\n", fmt::join(quotas, ", ")),
          has_money && has_billing ? catalog.currency : ""};
}

std::string place_of_plan(const std::string& name) { return "the fleet's plan " + text::quote(name); }

toml::table table_of_plan(const std::string& name, const PlanTerms& terms) {
  toml::table table = parse_toml(terms.toml, place_of_plan(name), Lines::unseen);
  if (table["name"].value_or(std::string()) != name)
    throw ConfigError(place_of_plan(name), "its terms have another name");
  return table;
}

// As far as they can be made out. So that the balances of those who once had the plan stand here too.
billing::Plan money_of_plan(const std::string& name, const PlanTerms& terms) try {
  const toml::table table = table_of_plan(name, terms);
  const Section section(table, "");
  return {section.decimal("fee").value_or(0), section.decimal("included").value_or(0)};
} catch (const ConfigError&) {
  return {};
}

// As far as they can be made out.
void add_quota_names(const std::string& name, const PlanTerms& terms, std::set<std::string>& names) try {
  const toml::table table = table_of_plan(name, terms);
  for (const Section& quota : Section(table, "").tables("quotas")) {
    const std::string pattern = quota.required("name", quota.string("name"));
    check_tenant_pattern(quota, "name", pattern, true);
    names.insert(pattern);
  }
} catch (const ConfigError&) {
  return;
}

// Reads the file's document again with other plans and prices in it.
class PlanSwap {
 public:
  PlanSwap(Config& config, const FleetPlans& plans)
      : config_(config), plans_(plans), document_(parse_toml(config.file->text, config.file->name)) {
    for (const auto& [name, plan] : plans) facts_.plans[name] = {plan.sequence, plan.removed};
    toml::array own;
    if (toml::array* const written = document_["plan"].as_array()) {
      for (toml::node& plan : *written) {
        if (!plans.contains((*plan.as_table())["name"].value_or(std::string())))
          own.push_back(std::move(*plan.as_table()));
      }
    }
    own_count_ = own.size();
    document_.insert_or_assign("plan", std::move(own));
  }

  // False, and the file's own stay, if they do not fit the rest of it.
  bool take_prices(const std::string& price_list) {
    toml::table before = document_;
    try {
      swap_prices(document_, price_list);
      read({});
      return true;
    } catch (const ConfigError&) {
      document_ = std::move(before);
      return false;
    }
  }

  void read_all_usable() {
    std::vector<std::string> usable;
    for (const auto& [name, plan] : plans_) usable.push_back(name);
    try {
      return read(usable);
    } catch (const ConfigError&) {
      usable.clear();
    }
    // No plan depends on another, so each can be tried alone.
    for (const auto& [name, plan] : plans_) try {
        read({name});
        usable.push_back(name);
      } catch (const ConfigError& error) {
        leave_out(name, error.what());
      }
    read(usable);
  }

 private:
  // With the file's own, and these of the fleet's. Throws ConfigError.
  void read(const std::vector<std::string>& names) {
    toml::array& tables = *document_["plan"].as_array();
    tables.truncate(own_count_);
    for (const std::string& name : names) {
      check_record(name, plans_.at(name));
      tables.push_back(table_of_plan(name, plans_.at(name).terms));
    }
    const Section root(document_, config_.file->name);
    config_.metering = read_metering(root, config_.rules, facts_);
    read_fleet(root, config_.rules);
  }

  // Its quotas stay its tenants', or a template would serve them in its place.
  void leave_out(const std::string& name, const std::string& reason) {
    facts_.plans[name].problem = config_.unusable_plans[name] = reason;
    facts_.plans[name].money = money_of_plan(name, plans_.at(name).terms);
    add_quota_names(name, plans_.at(name).terms, facts_.unusable_quotas);
    if (const auto own = config_.file->plans.find(name); own != config_.file->plans.end())
      add_quota_names(name, own->second.terms, facts_.unusable_quotas);
  }

  void check_record(const std::string& name, const FleetPlan& plan) const {
    if (!plan.unreadable.empty()) throw ConfigError(place_of_plan(name), plan.unreadable);
    const std::string& wanted = plan.terms.currency;
    if (wanted.empty()) return;
    const std::string own = document_["billing"]["currency"].value_or(billing::Catalog().currency);
    if (document_.contains("billing") && own == wanted) return;
    throw ConfigError(place_of_plan(name),
                      fmt::format("its money is in {}, but this host {}", text::printable(wanted),
                                  document_.contains("billing") ? "bills in " + own : "has no [billing]"));
  }

  Config& config_;
  const FleetPlans& plans_;
  toml::table document_;
  std::size_t own_count_ = 0;
  FleetPlanFacts facts_;
};

}  // namespace

std::shared_ptr<const LoadedFile> loaded_file(std::string_view text, const std::string& file_name,
                                              const Section& root, const MeteringSettings& metering) {
  auto file = std::make_shared<LoadedFile>(LoadedFile{file_name, std::string(text)});
  if (!metering.rules) return file;
  for (const auto& [name, words] : metering.rules->describe_plans())
    file->plans[name] = {written_plan(name, metering, root.has("billing")), words};
  return file;
}

Config with_terms(Config config, const FleetPlans& plans, const PriceList& prices) {
  config.price_list = prices;
  bool has_prices = sets_prices(config);
  const bool has_others =
      !config.own_prices.empty() && !prices.toml.empty() && prices.toml != config.own_prices;
  if (config.file) {
    config.fleet_plans = plans;
    config.unusable_plans.clear();
    PlanSwap swap(config, plans);
    has_prices = has_others ? swap.take_prices(prices.toml) : has_prices || !prices.toml.empty();
    swap.read_all_usable();
  }
  config.metering.has_fleet_prices = has_others || !sets_prices(config);
  config.metering.lacks_fleet_prices = !has_prices && !config.own_prices.empty() && !plans.empty();
  config.metering.price_changes = has_prices ? prices.changes : PriceChanges();
  return config;
}

}  // namespace allot::config
