// The workloads' calls through the C++ API, and their configs.
#pragma once

#include <unistd.h>

#include <allot/allot.hpp>
#include <cstring>

#include "bench/speed/driver.hpp"

namespace allot::bench {

[[noreturn]] void throw_refusal(Status status);

[[gnu::always_inline]] inline void expect(Status status, Status expected = Status::ok) {
  if (status != expected) [[unlikely]] {
    throw_refusal(status);
  }
}

template <class T>
[[gnu::always_inline]] inline T granted(Result<T>&& result) {
  expect(result.status());
  return *std::move(result);
}

Client connect(const Address& address, std::chrono::milliseconds patience = ConnectOptions().patience);

// A handle on PREFIX/TENANT SUFFIX for each tenant. Returns once the daemon has opened them all.
std::vector<Quota> open_tenants(const Client& client, const std::string& prefix,
                                const std::string& suffix = "", std::uint32_t tenants = kTenants,
                                Clock::duration* longest_wait = nullptr);

// A [[quota]] with `more` as its further lines.
std::string quota_entry(const std::string& name, const std::string& more = "",
                        std::uint64_t limit = kTokenLimit);
std::string rate_entry(const std::string& name);

// How a gateway differs from the plain one.
struct Variant {
  std::string pool_keys;          // further lines of the config for `tokens`
  std::string tenant_keys;        // and for each tenant's tokens
  std::string tokens = "tokens";  // what comes before the tenant in that name
  std::uint64_t tenant_limit = kTokenLimit;
  ReserveOptions options;
  bool reversed = false;
  bool keyed = false;
  bool estimates_vary = false;
};

Deployment gateway_deployment(const Variant& variant = {});

// 32 hexadecimal digits, as a request's id has. They differ for each process and number.
class RequestKey {
 public:
  RequestKey() {
    text_.fill('0');
    spell(static_cast<std::uint32_t>(getpid()), 0);
  }
  std::string_view operator()(std::uint32_t number) {
    spell(number, 24);
    return {text_.data(), text_.size()};
  }

 private:
  // Eight digits in one store: a wide load of bytes that were stored one by one would stall.
  void spell(std::uint64_t number, std::size_t place) {
    number = (number | number << 16) & 0x0000'ffff'0000'ffff;
    number = (number | number << 8) & 0x00ff'00ff'00ff'00ff;
    number = (number | number << 4) & 0x0f0f'0f0f'0f0f'0f0f;
    const std::uint64_t letters = (number + 0x0606'0606'0606'0606) >> 4 & 0x0101'0101'0101'0101;
    number += 0x3030'3030'3030'3030 + letters * ('a' - '0' - 10);
    std::memcpy(&text_[place], &number, sizeof number);
  }

  std::array<char, 32> text_;
};

// Tokens under a pool, a rate and a concurrency, in one reserve.
class GatewayCall {
 public:
  explicit GatewayCall(const Client& client, const Variant& variant = {});

  [[gnu::always_inline]] Result<Hold> reserve(const Client& client, const Draw& draw) {
    const Tenant& tenant = tenants_[draw.tenant];
    const std::uint64_t estimate = kEstimate + (estimates_vary_ ? draw.spare : 0);
    if (keyed_) options_.key = key_(keys_made_++);
    if (reversed_)
      return client.reserve({{tenant.calls, 1}, {tenant.requests, 1}, {tenant.tokens, estimate}}, options_);
    return client.reserve({{tenant.tokens, estimate}, {tenant.requests, 1}, {tenant.calls, 1}}, options_);
  }
  [[gnu::always_inline]] Outcome commit(Hold& hold, std::uint64_t used) const {
    return reversed_ ? hold.commit({1, 1, used}) : hold.commit({used, 1, 1});
  }
  [[nodiscard]] const Quota& tokens(std::uint32_t tenant) const { return tenants_[tenant].tokens; }

 private:
  struct Tenant {
    Quota tokens, requests, calls;
  };

  std::vector<Tenant> tenants_;
  ReserveOptions options_;
  bool reversed_;
  bool keyed_;
  bool estimates_vary_;
  RequestKey key_;
  std::uint32_t keys_made_ = 0;
};

// Each call commits the oldest hold and takes a new one, so a commit never follows its own reserve.
template <class Call>
class Overlapping final : public Caller {
 public:
  template <class... Arguments>
  explicit Overlapping(const Address& address, const Arguments&... arguments)
      : client_(connect(address)), call_(client_, arguments...) {
    for (const Draw& draw : draw_calls(kInFlight, 0)) holds_.push_back(granted(call_.reserve(client_, draw)));
  }

  void run(Draws draws) override {
    std::size_t oldest = oldest_;
    std::uint64_t committed = 0;
    for (const Draw& draw : draws) {
      Hold& hold = holds_[oldest];
      expect(call_.commit(hold, draw.used).status());
      committed += draw.used;
      hold = granted(call_.reserve(client_, draw));
      if (++oldest == kInFlight) oldest = 0;
    }
    oldest_ = oldest;
    committed_ += committed;
  }
  void sync() override { expect(client_.sync().status()); }
  std::uint64_t finish() override {
    for (Hold& hold : holds_) expect(call_.commit(hold, 1).status());
    return committed_ + holds_.size();
  }

  [[nodiscard]] const Client& client() const { return client_; }
  [[nodiscard]] Call& call() { return call_; }

 private:
  Client client_;
  Call call_;
  std::vector<Hold> holds_;
  std::size_t oldest_ = 0;
  std::uint64_t committed_ = 0;
};

}  // namespace allot::bench
