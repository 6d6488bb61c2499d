// The gateway call through the C API.
#include <allot/allot.h>

#include "bench/speed/calls.hpp"

namespace allot::bench {
namespace {

void expect_ok(allot_status status) { expect(static_cast<Status>(status)); }

class CGateway final : public Caller {
 public:
  explicit CGateway(const Address& address) {
    // The C++ API opens the names, in batches.
    const GatewayCall opener(connect(address));
    const allot_connect_options options = {.size = sizeof options, .socket = address.socket.c_str()};
    allot_client* client = nullptr;
    expect_ok(allot_connect(&options, &client));
    client_.reset(client);
    for (std::uint32_t tenant = 0; tenant < kTenants; ++tenant) {
      tenants_.push_back({open("tokens/", tenant), open("requests/", tenant), open("calls/", tenant)});
      // A handle finds its record at its first use, which the other cases also do before the timing.
      reserve({.tenant = tenant}, holds_[0]);
      expect_ok(allot_release(holds_.data()));
    }
    for (std::size_t place = 0; const Draw& draw : draw_calls(kInFlight, 0)) reserve(draw, holds_[place++]);
  }

  void run(Draws draws) override {
    for (const Draw& draw : draws) {
      commit(holds_[oldest_], draw.used);
      reserve(draw, holds_[oldest_]);
      if (++oldest_ == kInFlight) oldest_ = 0;
    }
  }
  void sync() override { expect_ok(allot_sync(client_.get(), 0)); }
  std::uint64_t finish() override {
    for (allot_hold& hold : holds_) commit(hold, 1);
    return committed_;
  }

 private:
  using Handle = std::unique_ptr<allot_quota, decltype([](allot_quota* quota) { allot_quota_close(quota); })>;
  struct Tenant {
    Handle tokens, requests, calls;
  };

  Handle open(const char* prefix, std::uint32_t tenant) const {
    allot_quota* quota = nullptr;
    expect_ok(allot_quota_open(client_.get(), (prefix + tenant_name(tenant)).c_str(), &quota));
    return Handle(quota);
  }
  void reserve(const Draw& draw, allot_hold& hold) const {
    const Tenant& tenant = tenants_[draw.tenant];
    const allot_demand demands[] = {
        {tenant.tokens.get(), kEstimate}, {tenant.requests.get(), 1}, {tenant.calls.get(), 1}};
    expect_ok(allot_reserve_many(client_.get(), demands, 3, nullptr, &hold, nullptr));
  }
  void commit(allot_hold& hold, std::uint64_t used) {
    const std::uint64_t amounts[] = {used, 1, 1};
    expect_ok(allot_commit_many(&hold, amounts, 3));
    committed_ += used;
  }

  std::unique_ptr<allot_client, decltype(&allot_disconnect)> client_{nullptr, allot_disconnect};
  std::vector<Tenant> tenants_;
  std::array<allot_hold, kInFlight> holds_{};
  std::size_t oldest_ = 0;
  std::uint64_t committed_ = 0;
};

}  // namespace

void add_c_case() {
  add_case("c_api", [] {
    return measure({.deployment = gateway_deployment(),
                    .connect = [](const Address& to) { return std::make_unique<CGateway>(to); },
                    .pool = "tokens"});
  });
}

}  // namespace allot::bench
