// Joins webhooks to the daemon. With no [[webhook]] it has no thread.
#pragma once

#include <list>

#include "daemon/webhooks/sender.hpp"

namespace allot::webhooks {

// Listing deliveries, and sending one again.
std::span<const tenants::OperatorRoute> delivery_routes();

class WebhookModule {
 public:
  WebhookModule(const server::Domains& hosted_domains, tenants::SharedStore* fleet);

  // After a reload.
  void follow_config();
  // Afterwards it has no thread, whatever reloads follow.
  void stop();

 private:
  const server::Domains& hosted_domains_;
  tenants::SharedStore* const fleet_;
  std::mutex mutex_;
  std::list<Sender> senders_;
  bool is_stopped_ = false;
};

}  // namespace allot::webhooks
