#include "daemon/etcd/web.hpp"

#include <fmt/core.h>
#include <httplib.h>

// httplib 0.11 cannot parse an IPv6 address that has a letter, and sends only the first certificate of a
// file. So it is told such an address apart from the URL, and OpenSSL is given the files and the name to
// check.
namespace allot::fleet {
namespace {

thread_local int certificate_error = X509_V_OK;

int note_certificate_error(int accepted, X509_STORE_CTX* store) {
  if (accepted == 0) certificate_error = X509_STORE_CTX_get_error(store);
  return accepted;
}

void set_up_tls(SSL_CTX* context, const std::string& host, const config::ClientTls& tls) {
  if (!tls.certificate.empty() &&
      (SSL_CTX_use_certificate_chain_file(context, tls.certificate.c_str()) != 1 ||
       SSL_CTX_use_PrivateKey_file(context, tls.private_key.c_str(), SSL_FILETYPE_PEM) != 1 ||
       SSL_CTX_check_private_key(context) != 1)) {
    ERR_clear_error();
    throw Unreachable(fmt::format("cannot use the certificate {} with the key {}", tls.certificate.native(),
                                  tls.private_key.native()));
  }
  if ((tls.ca_file.empty() ? SSL_CTX_set_default_verify_paths(context)
                           : SSL_CTX_load_verify_file(context, tls.ca_file.c_str())) != 1) {
    ERR_clear_error();
    throw Unreachable("cannot read ca_file " + tls.ca_file.native());
  }
  X509_VERIFY_PARAM* const wanted = SSL_CTX_get0_param(context);
  if (X509_VERIFY_PARAM_set1_ip_asc(wanted, host.c_str()) != 1 &&
      X509_VERIFY_PARAM_set1_host(wanted, host.data(), host.size()) != 1)
    throw Unreachable("cannot check a certificate for " + host);
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, note_certificate_error);
}

}  // namespace

std::unique_ptr<httplib::Client> open_web_client(const std::string& url, const config::ClientTls& tls,
                                                 std::chrono::milliseconds timeout) {
  const std::size_t begin = url.find("://") + 3;
  const std::size_t end = url.rfind(':');
  const bool is_v6 = url[begin] == '[';
  const std::string host = is_v6 ? url.substr(begin + 1, end - begin - 2) : url.substr(begin, end - begin);
  auto client =
      std::make_unique<httplib::Client>(is_v6 ? url.substr(0, begin) + "[::]" + url.substr(end) : url);
  if (!client->is_valid()) throw Unreachable("cannot make a client for " + url);
  if (is_v6) client->set_hostname_addr_map({{"::", host}});
  client->set_default_headers({{"Host", url.substr(begin)}});
  if (SSL_CTX* const context = client->ssl_context()) {
    set_up_tls(context, host, tls);
    client->enable_server_certificate_verification(false);  // httplib's own check would replace OpenSSL's
  }
  client->set_keep_alive(true);
  client->set_tcp_nodelay(true);
  client->set_connection_timeout(timeout);
  client->set_read_timeout(timeout);
  client->set_write_timeout(timeout);
  return client;
}

std::string describe_failed_handshake() {
  const int error = std::exchange(certificate_error, X509_V_OK);
  ERR_clear_error();
  if (error == X509_V_OK) return "the TLS handshake failed";
  return fmt::format(
      "its certificate is not for that name, or not from an authority in ca_file, or out of date ({})",
      X509_verify_cert_error_string(error));
}

}  // namespace allot::fleet
