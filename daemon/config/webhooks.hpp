// [[webhook]]: who is told of what.
#pragma once

#include <array>
#include <filesystem>
#include <set>
#include <string>

#include "daemon/config/fleet.hpp"

namespace allot::config {

inline constexpr std::string_view kThresholdEvent = "quota.threshold";
inline constexpr std::string_view kExhaustedEvent = "quota.exhausted";
inline constexpr std::string_view kLowCreditEvent = "credit.low";
inline constexpr std::string_view kInvoiceEvent = "invoice.closed";
inline constexpr std::array kWebhookEvents{kThresholdEvent, kExhaustedEvent, kLowCreditEvent, kInvoiceEvent};

struct Webhook {
  std::string url;
  std::string origin;  // with a port
  std::string path;
  ClientTls tls;
  std::filesystem::path secret_file;
  std::set<std::string, std::less<>> events;

  // The keys in the file, one a line. Throws std::runtime_error, naming the file.
  [[nodiscard]] std::vector<std::string> read_secrets() const;
  bool operator==(const Webhook&) const = default;
};

}  // namespace allot::config
