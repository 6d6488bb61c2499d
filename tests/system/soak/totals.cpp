#include "tests/system/soak/totals.hpp"

namespace allot::soak {
namespace {

constexpr std::size_t kMostFaults = 20;
constexpr std::size_t kTenantsInvoiced = 100;

Json body_of(const Answer& answer) {
  if (answer.code != 200) throw std::runtime_error(fmt::format("HTTP {}: {}", answer.code, answer.body));
  return Json::parse(answer.body);
}

std::uint64_t cents_of(const Answer& invoice) {
  std::string total = body_of(invoice).at("total");
  std::erase(total, '.');
  return std::stoull(total);
}

void check_tenant(Domain& hosted, std::size_t tenant, const Used& used, Faults& faults) {
  const std::string name = tenant_name(tenant);
  const std::string path = "/v1/tenants/" + name;
  std::map<std::string, std::uint64_t> billed;
  for (const char* month : {kFirstMonth, kSecondMonth}) {
    const Json usage = body_of(hosted.get(path + "/usage/" + month));
    for (const Json& row : usage.at("usage"))
      billed[row.at("meter")] += std::stoull(row.at("quantity").get<std::string>());
  }
  if (billed["tokens"] != used.tokens || billed["images"] != used.images) {
    faults.push_back(fmt::format("{} used {} tokens and {} images, and is billed for {} and {}", name,
                                 used.tokens.load(), used.images.load(), billed["tokens"], billed["images"]));
  }
  const Usage quota = hosted.client().query(hosted.client().quota("tokens/" + name)).value();
  if (quota.resets_at && absl::FromChrono(*quota.resets_at) > hosted.now() + absl::Hours(24))
    faults.push_back(name + "'s day ends more than a day from now");
  if (tenant >= kTenantsInvoiced) return;
  body_of(hosted.post(path + "/invoices/" + kFirstMonth + "/close", ""));
  const std::uint64_t cents = cents_of(hosted.get(path + "/invoices/" + kFirstMonth)) +
                              cents_of(hosted.get(path + "/invoices/" + kSecondMonth));
  if (cents != used.tokens + 100 * used.images)
    faults.push_back(fmt::format("{}'s invoices come to {} cents", name, cents));
}

}  // namespace

Faults check_ledger_state(Domain& hosted, const std::vector<Used>& used) {
  Faults faults;
  std::uint64_t tokens = 0;
  for (const Used& each : used) tokens += each.tokens;
  if (!harness::eventually([&] { return static_cast<bool>(hosted.client().sync()); })) return {"sync fails"};
  const Json counter = hosted.daemon().ask({"query", "tokens"});
  const Json ledger = hosted.daemon().verify().at("quotas").at("tokens");
  for (const auto& [name, figures] : {std::pair("counter", counter), {"ledger", ledger}}) {
    if (figures.at("committed") != tokens || figures.at("reserved") != 0)
      faults.push_back(
          fmt::format("the clients used {} tokens, and the {} has {}", tokens, name, figures.dump()));
  }
  for (std::size_t tenant = 0; tenant < used.size() && faults.size() < kMostFaults; ++tenant)
    check_tenant(hosted, tenant, used[tenant], faults);
  return faults;
}

}  // namespace allot::soak
