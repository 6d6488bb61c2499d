#include "client/src/remote.hpp"

#include "client/src/connection.hpp"
#include "client/src/control.hpp"
#include "shm/layout/hold_id.hpp"

namespace allot::detail {

Status status_named(std::string_view name) {
  for (auto value = static_cast<unsigned>(Status::ok); value <= static_cast<unsigned>(Status::unpriced);
       ++value) {
    if (to_string(static_cast<Status>(value)) == name) return static_cast<Status>(value);
  }
  return Status::unavailable;
}

namespace {

// `commit` adds to the request what is committed, if anything is.
RemoteOutcome ask(const ConnectOptions& options, const shm::HoldId& id, const auto& commit) noexcept try {
  nlohmann::json request = {{"op", "fate"}, {"id", shm::format_hold_id(id)}, {"domain", options.domain}};
  commit(request);
  expect_sleep();
  const nlohmann::json reply = control::call(options.socket, request);
  RemoteOutcome hold_outcome{.status = status_named(reply["status"].get<std::string>())};
  if (hold_outcome.status != Status::ok) return hold_outcome;
  for (const State state : {State::committed, State::released, State::expired}) {
    if (reply.at("state").get<std::string>() == to_string(state)) hold_outcome.state = state;
  }
  reply.at("expires_ms").get_to(hold_outcome.expires_ms);
  reply.at("held").get_to(hold_outcome.held);
  reply.at("used").get_to(hold_outcome.used);
  reply.at("asked").get_to(hold_outcome.asked);
  reply.at("priced").get_to(hold_outcome.is_priced);
  return hold_outcome;
} catch (const std::exception&) {
  return {.status = Status::unavailable};
}

}  // namespace

RemoteOutcome ask_outcome(const ConnectOptions& options, const shm::HoldId& id,
                          std::optional<std::span<const std::uint64_t>> late_commit) noexcept {
  return ask(options, id, [&](nlohmann::json& request) {
    if (late_commit) request["commit"] = std::vector(late_commit->begin(), late_commit->end());
  });
}

RemoteOutcome ask_to_commit_usage(const ConnectOptions& options, const shm::HoldId& id,
                                  std::span<const Quantity> usage,
                                  std::span<const std::uint64_t> others) noexcept {
  return ask(options, id, [&](nlohmann::json& request) {
    request["commit"] = std::vector(others.begin(), others.end());
    request["usage"] = nlohmann::json::array();
    for (const auto& [meter, amount] : usage) request["usage"].push_back({quota_name({meter}), amount});
  });
}

Result<Balance> ask_to_free(const ConnectOptions& options, std::string_view quota, std::uint64_t amount,
                            std::string_view key) noexcept try {
  expect_sleep();
  // A key is any bytes, which JSON's strings are not.
  const nlohmann::json reply =
      control::call(options.socket, {{"op", "free"},
                                     {"domain", options.domain},
                                     {"quota", quota},
                                     {"amount", amount},
                                     {"key", std::vector<std::uint8_t>(key.begin(), key.end())}});
  const Status status = status_named(reply["status"].get<std::string>());
  if (status == Status::ok) return Balance{reply.at("available"), reply.at("version"), reply.at("replayed")};
  Refusal refusal(status);
  refusal.quota.assign(quota);
  refusal.available = reply.value("available", std::uint64_t{0});
  return refusal;
} catch (const Error& error) {
  return error.status();
} catch (const std::exception&) {
  return Status::unavailable;
}

}  // namespace allot::detail
