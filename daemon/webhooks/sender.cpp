#include "daemon/webhooks/sender.hpp"

#include <absl/strings/escaping.h>
#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "daemon/clock/wall_clock.hpp"
#include "ledger/crypto/digest.hpp"

namespace allot::webhooks {
namespace {

using ledger::DeliveryState;

constexpr std::chrono::milliseconds kLookEvery(100);
constexpr std::chrono::seconds kReceiversPatience(15);
constexpr std::size_t kDeliveriesAtOnce = 100;
constexpr std::size_t kMostAnswerBytes = 64 << 10;
// The wait doubles from the first to the longest, so these attempts span three days.
constexpr std::int64_t kFirstRetryMs = 1000;
constexpr std::int64_t kLongestRetryMs = 3'600'000;
constexpr std::uint32_t kMostAttempts = 84;

std::string signatures_of(const std::vector<std::string>& secrets, const std::string& content) {
  std::string signatures;
  for (const std::string& secret : secrets) {
    const std::string digest(crypto::view(crypto::hmac_sha256(secret, content)));
    signatures += (signatures.empty() ? "v1," : " v1,") + absl::Base64Escape(digest);
  }
  return signatures;
}

// The others are raised on one host only.
bool may_be_on_each_host(const ledger::DeliveryQueued& delivery) {
  return delivery.type == config::kExhaustedEvent || delivery.type == config::kLowCreditEvent;
}

}  // namespace

Sender::Sender(config::Webhook webhook, const server::Domains& hosted_domains, tenants::SharedStore* fleet)
    : webhook_(std::move(webhook)),
      hosted_domains_(hosted_domains),
      fleet_(fleet),
      thread_([this] { run(); }) {}

Sender::~Sender() {
  // An interrupt that comes just before a request is lost.
  for (stopping_ = true; !ended_; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const std::scoped_lock lock(mutex_);
    if (client_) client_->interrupt();
    wake_.notify_one();
  }
  thread_.join();
}

void Sender::run() {
  pthread_setname_np(pthread_self(), "allot-webhook");
  while (!stopping_) {
    bool any = false;
    for (const server::HostedDomain& hosted : hosted_domains_) try {
        any |= !hosted.core.is_down() && send_due(hosted.core);
      } catch (const std::exception& error) {
        spdlog::debug("cannot read the webhooks' outbox: {}", error.what());
      }
    std::unique_lock lock(mutex_);
    client_.reset();
    if (!any) wake_.wait_for(lock, kLookEvery, [this] { return stopping_.load(); });
  }
  ended_ = true;
}

bool Sender::send_due(core::Core& core) {
  using Deliveries = std::vector<ledger::DeliveryQueued>;
  const auto due = core.call<Deliveries>([url = webhook_.url](engine::Engine& engine, const auto& done) {
    engine::Context& context = engine.context;
    Deliveries found;
    if (context.recorder.has_room())
      found = context.ledger_state.outbox().due(url, context.wall(context.now.ms), kDeliveriesAtOnce);
    // Nobody is told of what a power loss could undo.
    found.empty() ? done(found) : context.recorder.after_sync([done, found] { done(found); });
  });
  for (const ledger::DeliveryQueued& delivery : due) {
    ledger::DeliveryTried tried = attempt(delivery);
    if (stopping_ && tried.state != DeliveryState::delivered) break;
    core.post([tried = std::move(tried)](engine::Engine& engine) {
      if (engine.context.ledger_state.outbox().all().contains(tried.number))
        engine.context.recorder.record(tried);
    });
    if (stopping_) break;
  }
  return !due.empty();
}

ledger::DeliveryTried Sender::attempt(const ledger::DeliveryQueued& delivery) {
  ledger::DeliveryTried tried = delivery.tried;
  try {
    if (fleet_ != nullptr && may_be_on_each_host(delivery) && tried.result.empty() &&
        !fleet_->claim(delivery.id))
      return {tried.number, DeliveryState::skipped, 0, 0, "another host sends it"};
  } catch (const std::exception&) {
    return {.number = tried.number, .next_wall_ms = wall_clock::now_ms() + kFirstRetryMs};
  }
  ++tried.attempts;
  bool is_taken = false;
  try {
    const int status = post(delivery);
    is_taken = status / 100 == 2;
    tried.result =
        fmt::format("HTTP {}{}", status, status / 100 == 3 ? ", and redirects are not followed" : "");
  } catch (const std::exception& error) {
    tried.result = text::printable(error.what());
  }
  if (std::exchange(is_failing_, !is_taken) == is_taken && !stopping_) {
    is_taken ? spdlog::info("the webhook at {} answers again", webhook_.origin)
             : spdlog::warn("the webhook at {} has failed, and will be tried again: {}", webhook_.origin,
                            tried.result);
  }
  const std::int64_t wait_ms = std::min(kFirstRetryMs << std::min(tried.attempts - 1, 20U), kLongestRetryMs);
  tried.state = is_taken                         ? DeliveryState::delivered
                : tried.attempts < kMostAttempts ? DeliveryState::pending
                                                 : DeliveryState::failed;
  tried.next_wall_ms =
      wall_clock::now_ms() + wait_ms + std::uniform_int_distribution<std::int64_t>(0, wait_ms / 10)(random_);
  return tried;
}

int Sender::post(const ledger::DeliveryQueued& delivery) {
  const std::string timestamp = std::to_string(wall_clock::now_ms() / 1000);
  const http::Post request{
      webhook_.path,
      {{"Content-Type", "application/json"},
       {"webhook-id", delivery.id},
       {"webhook-timestamp", timestamp},
       {"webhook-signature",
        signatures_of(webhook_.read_secrets(), delivery.id + '.' + timestamp + '.' + delivery.body)}},
      delivery.body,
      kReceiversPatience};
  if (const std::scoped_lock lock(mutex_); !client_)
    client_.emplace(webhook_.origin, webhook_.tls, kReceiversPatience);
  const auto deadline = std::chrono::steady_clock::now() + kReceiversPatience;
  std::size_t bytes = 0;
  const auto skip = [&](std::string_view part) {
    return (bytes += part.size()) < kMostAnswerBytes && std::chrono::steady_clock::now() < deadline;
  };
  return client_->post(request, skip).status;
}

}  // namespace allot::webhooks
