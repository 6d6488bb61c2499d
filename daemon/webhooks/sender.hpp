// Delivers one receiver's messages from each domain's outbox, as Standard Webhooks describes. It has a thread
// of its own, so a receiver that is dead or slow delays nobody else.
#pragma once

#include <condition_variable>
#include <random>
#include <thread>

#include "daemon/http/client.hpp"
#include "daemon/tenants/operation.hpp"

namespace allot::webhooks {

class Sender {
 public:
  Sender(config::Webhook webhook, const server::Domains& hosted_domains, tenants::SharedStore* fleet);
  ~Sender();

  [[nodiscard]] const config::Webhook& webhook() const { return webhook_; }

 private:
  void run();
  // Returns whether there were any.
  bool send_due(core::Core& core);
  ledger::DeliveryTried attempt(const ledger::DeliveryQueued& delivery);
  // Returns the answer's status. Throws if there is none.
  int post(const ledger::DeliveryQueued& delivery);

  const config::Webhook webhook_;
  const server::Domains& hosted_domains_;
  tenants::SharedStore* const fleet_;
  std::minstd_rand random_{std::random_device()()};
  bool is_failing_ = false;
  std::mutex mutex_;  // for the next two
  std::optional<http::WebClient> client_;
  std::atomic<bool> stopping_ = false;
  std::condition_variable wake_;
  std::atomic<bool> ended_ = false;
  std::thread thread_;
};

}  // namespace allot::webhooks
