#include "daemon/fleet/web.hpp"

#include <fmt/core.h>
#include <httplib.h>

namespace allot::fleet {

std::unique_ptr<httplib::Client> open_web_client(const std::string& url, const config::ClientTls& tls,
                                                 std::chrono::milliseconds timeout) {
  auto client = std::make_unique<httplib::Client>(url, tls.certificate, tls.private_key);
  if (!client->is_valid()) {
    throw Unreachable(fmt::format("cannot use the certificate {} with the key {}", tls.certificate.native(),
                                  tls.private_key.native()));
  }
  if (!tls.ca_file.empty()) client->set_ca_cert_path(tls.ca_file);
  client->set_keep_alive(true);
  client->set_tcp_nodelay(true);
  client->set_connection_timeout(timeout);
  client->set_read_timeout(timeout);
  client->set_write_timeout(timeout);
  return client;
}

}  // namespace allot::fleet
