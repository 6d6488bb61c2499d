// The four workloads, the gateway's variants, and the calls that hold nothing.
#include "bench/speed/calls.hpp"

namespace allot::bench {
namespace {

constexpr std::uint64_t kShortCalls = 3 * kCalls;

class NestedCall {
 public:
  explicit NestedCall(const Client& client) : projects_(open_tenants(client, "q", "/p")) {}
  Result<Hold> reserve(const Client& client, const Draw& draw) const {
    return client.reserve(projects_[draw.tenant], kEstimate);
  }
  static Outcome commit(Hold& hold, std::uint64_t used) { return hold.commit(used); }

 private:
  std::vector<Quota> projects_;
};

// For calls that leave nothing in flight. `prepare` takes the client, and returns the function that makes one
// call and gives what it committed.
template <class Prepare>
auto one_at_a_time(Prepare prepare) {
  class Immediate final : public Caller {
   public:
    Immediate(const Address& address, Prepare prepare) : client_(connect(address)), call_(prepare(client_)) {}
    void run(Draws draws) override {
      std::uint64_t committed = 0;
      for (const Draw& draw : draws) committed += call_(draw);
      committed_ += committed;
    }
    void sync() override { expect(client_.sync().status()); }
    std::uint64_t finish() override { return committed_; }

   private:
    Client client_;
    std::invoke_result_t<Prepare, const Client&> call_;
    std::uint64_t committed_ = 0;
  };
  return [prepare](const Address& address) { return std::make_unique<Immediate>(address, prepare); };
}

Workload gateway(const Variant& variant = {}) {
  Workload workload{
      .deployment = gateway_deployment(variant),
      .connect =
          [variant](const Address& to) { return std::make_unique<Overlapping<GatewayCall>>(to, variant); },
      .pool = "tokens"};
  if (variant.keyed) workload.deployment.keys = scaled(kCalls + warm_up_for(kCalls));
  return workload;
}

Workload nested() {
  return {.deployment = {.config = quota_entry("q") + quota_entry("q/*") + quota_entry("q/*/*"),
                         .quotas = 2 * kTenants},
          .connect = [](const Address& to) { return std::make_unique<Overlapping<NestedCall>>(to); },
          .pool = "q"};
}

Workload rate() {
  const auto prepare = [](const Client& client) {
    return [&client, rates = open_tenants(client, "requests")](const Draw& draw) {
      expect(client.consume(rates[draw.tenant], 1).status());
      return 0U;
    };
  };
  return {.deployment = {.config = rate_entry("requests/*"), .quotas = kTenants},
          .connect = one_at_a_time(prepare),
          .calls = kShortCalls};
}

Workload one_name() {
  const auto prepare = [](const Client& client) {
    return [&client, pool = client.quota("pool")](const Draw& draw) {
      Result<Hold> hold = client.reserve(pool, kEstimate);
      expect(hold.status());
      expect(hold->commit(draw.used).status());
      return draw.used;
    };
  };
  return {.deployment = {.config = quota_entry("pool")},
          .connect = one_at_a_time(prepare),
          .pool = "pool",
          .calls = kShortCalls};
}

// Every tenant has spent its tokens for the day.
Workload refusals() {
  const auto prepare = [](const Client& client) {
    GatewayCall call(client);
    for (std::uint32_t tenant = 0; tenant < kTenants; ++tenant)
      granted(client.consume(call.tokens(tenant), kEstimate));
    return [&client, call](const Draw& draw) mutable {
      expect(call.reserve(client, draw).status(), Status::exhausted);
      return 0U;
    };
  };
  return {.deployment = gateway_deployment({.tenant_limit = kEstimate}), .connect = one_at_a_time(prepare)};
}

Workload queries() {
  const auto prepare = [](const Client& client) {
    return [&client, call = GatewayCall(client)](const Draw& draw) {
      expect(client.query(call.tokens(draw.tenant)).status());
      return 0U;
    };
  };
  return {.deployment = gateway_deployment(), .connect = one_at_a_time(prepare), .calls = kShortCalls};
}

void add(const std::string& name, const Workload& workload) {
  add_case(name, [workload] { return measure(workload); });
}

void add_variants() {
  add("variant/order", gateway({.reversed = true}));
  add("variant/estimates", gateway({.estimates_vary = true}));
  add("variant/ttl", gateway({.options = {.ttl = std::chrono::minutes(5)}}));
  add("variant/bound", gateway({.options = {.bind_to_process = true}}));
  add("variant/thresholds", gateway({.pool_keys = "soft = [80, 95]", .tenant_keys = "soft = [80, 95]"}));

  Workload metered = gateway();
  metered.metered = true;
  metered.deployment.config +=
      "[[meter]]\nname = 'tokens'\nunit = 'token'\nquota = 'tokens/{tenant}'\n"
      "[[price]]\nmeter = 'tokens'\nversion = 'launch'\nunit_price = '0.002'\n";
  add("variant/metered", metered);

  Workload encrypted = gateway();
  encrypted.deployment.encrypted = true;
  add("variant/encrypted", encrypted);

  Workload domain = gateway();
  domain.deployment.domain_prefixes = {"tokens", "requests", "calls"};
  add("variant/domain", domain);

  Workload shared_pool = gateway({.tokens = "tokens/eu"});
  shared_pool.deployment.domain_prefixes = {"tokens/eu", "requests", "calls"};
  add("variant/shared_pool", shared_pool);

  Workload fleet = gateway({.pool_keys = "scope = 'fleet'"});
  fleet.deployment.fleet = true;
  add("variant/fleet", fleet);
}

}  // namespace

void add_workload_cases() {
  for (const unsigned processes : {1, 2, 16}) {
    Workload workload = gateway();
    workload.processes = processes;
    add("gateway/" + std::to_string(processes), workload);
  }
  add_priced_case();
  add("keyed", gateway({.keyed = true}));
  add("nested", nested());
  add("rate", rate());
  add("one_name", one_name());
  add("refusal", refusals());
  add("query", queries());
  add_variants();
}

}  // namespace allot::bench
