#include "bench/speed/calls.hpp"

namespace allot::bench {

// Set by bench/compare.py for a commit that has no priced calls.
#ifdef ALLOT_WITHOUT_PRICES
void add_priced_case() {}
#else
namespace {

// The gateway's call, with a budget in place of the tokens.
class PricedCall {
 public:
  static constexpr std::size_t kModels = 50;

  explicit PricedCall(const Client& client) {
    const std::vector<Quota> budgets = open_tenants(client, "spend");
    const std::vector<Quota> requests = open_tenants(client, "requests");
    const std::vector<Quota> calls = open_tenants(client, "calls");
    for (std::uint32_t tenant = 0; tenant < kTenants; ++tenant)
      tenants_.push_back({budgets[tenant], requests[tenant], calls[tenant]});
    for (std::size_t model = 0; model < kModels; ++model) models_[model] = model_name(model);
  }
  static std::string model_name(std::size_t model) { return "vendor-model-" + std::to_string(model); }

  Result<Hold> reserve(const Client& client, const Draw& draw) const {
    const Tenant& tenant = tenants_[draw.tenant];
    return client.reserve_usage(tenant.budget, {{"input_tokens", kPrompt}, {"output_tokens", kEstimate}},
                                {{"model", models_[draw.spare % kModels]}},
                                {{tenant.requests, 1}, {tenant.calls, 1}});
  }
  static Outcome commit(Hold& hold, std::uint64_t used) {
    return hold.commit_usage({{"input_tokens", kPrompt}, {"output_tokens", used}});
  }

 private:
  static constexpr std::uint64_t kPrompt = 1200;
  struct Tenant {
    Quota budget, requests, calls;
  };

  std::vector<Tenant> tenants_;
  std::array<std::string, kModels> models_;
};

Workload priced() {
  const std::string budget = "kind = 'budget'\nwindow = 'month'\n";
  constexpr std::uint64_t kDollars = 250'000'000;
  std::string config = "[billing]\nbudget = 'spend/{tenant}'\n" + quota_entry("spend", budget, kDollars) +
                       quota_entry("spend/*", budget, kDollars) + rate_entry("requests/*") +
                       quota_entry("calls/*", "kind = 'concurrency'", kCallLimit);
  for (const std::string meter : {"input_tokens", "output_tokens"}) {
    config += "[[meter]]\nname = '" + meter + "'\ndimensions = ['model']\n";
    for (std::size_t model = 0; model < PricedCall::kModels; ++model) {
      config += "[[price]]\nmeter = '" + meter + "'\nwhere = { model = '" + PricedCall::model_name(model) +
                "' }\nversion = 'a'\nunit_price = '" + std::to_string(15 + 10 * model) + "e-8'\n";
    }
  }
  return {.deployment = {.config = config, .quotas = 3 * kTenants},
          .connect = [](const Address& to) { return std::make_unique<Overlapping<PricedCall> >(to); }};
}

}  // namespace

void add_priced_case() {
  add_case("priced", [workload = priced()] { return measure(workload); });
}
#endif

}  // namespace allot::bench
