#include "daemon/http/client.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <mutex>

namespace allot::http {
namespace {

using boost::asio::ip::tcp;
using boost::system::error_code;
namespace ssl = boost::asio::ssl;

// Nothing runs it, and sharing it saves each client three descriptors.
boost::asio::io_context& idle_context() {
  static auto* const context = new boost::asio::io_context;
  return *context;
}

ssl::context client_context(const std::string& host, const config::ClientTls& tls) {
  ssl::context context(ssl::context::tls_client);
  try {
    if (!tls.certificate.empty()) {
      context.use_certificate_chain_file(tls.certificate);
      context.use_private_key_file(tls.private_key, ssl::context::pem);
    }
  } catch (const boost::system::system_error&) {
    throw Unreachable(fmt::format("cannot use the certificate {} with the key {}", tls.certificate.native(),
                                  tls.private_key.native()));
  }
  try {
    tls.ca_file.empty() ? context.set_default_verify_paths() : context.load_verify_file(tls.ca_file);
  } catch (const boost::system::system_error&) {
    throw Unreachable("cannot read ca_file " + tls.ca_file.native());
  }
  X509_VERIFY_PARAM* const wanted = SSL_CTX_get0_param(context.native_handle());
  if (X509_VERIFY_PARAM_set1_ip_asc(wanted, host.c_str()) != 1 &&
      X509_VERIFY_PARAM_set1_host(wanted, host.data(), host.size()) != 1)
    throw Unreachable("cannot check a certificate for " + host);
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  context.set_verify_mode(ssl::verify_peer);
  return context;
}

}  // namespace

// Asio's blocking calls have no time limit, so these wait in poll().
class TimedSocket : public tcp::socket {
 public:
  TimedSocket() : tcp::socket(idle_context()) {}

  bool is_ready(short events, std::chrono::milliseconds wait) {
    pollfd wanted{native_handle(), events, 0};
    return TEMP_FAILURE_RETRY(::poll(&wanted, 1, static_cast<int>(wait.count()))) > 0;
  }
  bool connects_to(const tcp::endpoint& address) {
    if (::connect(native_handle(), address.data(), address.size()) == 0) return true;
    error_code error;
    return errno == EINPROGRESS && is_ready(POLLOUT, patience) && remote_endpoint(error) == address;
  }
  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, error_code& error) {
    return when_ready(POLLIN, error, [&] { return tcp::socket::read_some(buffers, error); });
  }
  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, error_code& error) {
    return when_ready(POLLOUT, error, [&] { return tcp::socket::write_some(buffers, error); });
  }
  // Beast asks that these exist.
  using tcp::socket::read_some;
  using tcp::socket::write_some;

  std::chrono::milliseconds patience{};

 private:
  template <class Transfer>
  std::size_t when_ready(short events, error_code& error, Transfer transfer) {
    std::size_t bytes = transfer();
    while (error == boost::asio::error::would_block && is_ready(events, patience)) bytes = transfer();
    return bytes;
  }
};

class WebClient::Link {
 public:
  Link(const std::string& origin, const config::ClientTls& tls, std::chrono::milliseconds timeout)
      : authority_(origin.substr(origin.find("://") + 3)),
        host_(authority_.substr(0, authority_.rfind(':'))),
        port_(authority_.substr(host_.size() + 1)),
        timeout_(timeout) {
    if (host_.starts_with('[')) host_ = host_.substr(1, host_.size() - 2);
    if (origin.starts_with("https:")) context_ = client_context(host_, tls);
  }

  AnswerHead post(const Post& request, const std::function<bool(std::string_view)>& receive) {
    // A connection that has something to read now was closed by the server.
    if (!is_reusable_ || socket_.is_ready(POLLIN, {})) connect();
    is_reusable_ = false;
    try {
      return tls_ ? exchange(*tls_, request, receive) : exchange(socket_, request, receive);
    } catch (const RequestFailed&) {
      interrupt();
      throw;
    }
  }

  void interrupt() {
    const std::scoped_lock lock(mutex_);
    ::shutdown(socket_.native_handle(), SHUT_RDWR);
  }

  [[nodiscard]] std::uint64_t times_connected() const { return times_connected_; }

 private:
  void connect() {
    ++times_connected_;
    is_reusable_ = false;
    tls_.reset();
    socket_.patience = timeout_;
    error_code unknown_name;
    const auto addresses =
        tcp::resolver(idle_context()).resolve(host_, port_, tcp::resolver::numeric_service, unknown_name);
    const auto answers = [this](const tcp::endpoint& address) {
      return reopen(address.protocol()) && socket_.connects_to(address);
    };
    if (std::none_of(addresses.begin(), addresses.end(), answers))
      throw RequestFailed("cannot connect", false);
    if (context_) shake_hands();
  }

  bool reopen(tcp protocol) try {
    const std::scoped_lock lock(mutex_);
    socket_.close();
    // Asio's own sockets would be inherited by the programs that the daemon runs.
    socket_.assign(protocol, ::socket(protocol.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
    socket_.non_blocking(true);
    socket_.set_option(tcp::no_delay(true));
    return true;
  } catch (const boost::system::system_error&) {
    return false;
  }

  void shake_hands() {
    tls_.emplace(socket_, *context_);
    error_code error;
    boost::asio::ip::make_address(host_, error);
    if (error) SSL_set_tlsext_host_name(tls_->native_handle(), host_.c_str());
    if (!tls_->handshake(ssl::stream_base::client, error)) return;
    const long problem = SSL_get_verify_result(tls_->native_handle());
    if (problem == X509_V_OK) throw RequestFailed("the TLS handshake failed", false);
    throw RequestFailed(
        fmt::format(
            "its certificate is not for that name, or not from an authority in ca_file, or out of date ({})",
            X509_verify_cert_error_string(problem)),
        false);
  }

  template <class Stream>
  AnswerHead exchange(Stream& stream, const Post& post,
                      const std::function<bool(std::string_view)>& receive) {
    namespace web = boost::beast::http;
    web::request<web::span_body<const char>> request(web::verb::post, post.path, 11);
    request.set(web::field::host, authority_);
    for (const auto& [name, value] : post.headers) request.set(name, value);
    request.body() = {post.body.data(), post.body.size()};
    request.prepare_payload();
    error_code error;
    socket_.patience = timeout_;
    web::write(stream, request, error);

    std::array<char, 16 << 10> part;
    boost::beast::flat_buffer input;
    input.reserve(part.size());
    web::response_parser<web::buffer_body> parser;
    parser.body_limit(UINT64_MAX);
    socket_.patience = post.patience;
    if (!error) web::read_header(stream, input, parser, error);
    bool wants_more = true;
    while (!error && wants_more && !parser.is_done()) {
      parser.get().body() = {part.data(), part.size()};
      web::read_some(stream, input, parser, error);
      if (error == web::error::need_buffer) error = {};
      wants_more = receive({part.data(), part.size() - parser.get().body().size});
    }
    if (error) throw RequestFailed("no answer came", true);
    is_reusable_ = parser.is_done() && parser.keep_alive();
    if (!is_reusable_) interrupt();
    return {static_cast<int>(parser.get().result_int()), std::string(parser.get()[web::field::content_type])};
  }

  const std::string authority_;
  std::string host_;
  const std::string port_;
  const std::chrono::milliseconds timeout_;
  std::optional<ssl::context> context_;
  std::mutex mutex_;  // so that `interrupt` never meets a descriptor that has been closed
  TimedSocket socket_;
  std::optional<ssl::stream<TimedSocket&>> tls_;
  bool is_reusable_ = false;
  std::uint64_t times_connected_ = 0;
};

WebClient::WebClient(const std::string& origin, const config::ClientTls& tls,
                     std::chrono::milliseconds timeout)
    : link_(std::make_unique<Link>(origin, tls, timeout)) {}

WebClient::~WebClient() = default;

AnswerHead WebClient::post(const Post& request, const std::function<bool(std::string_view)>& receive) {
  return link_->post(request, receive);
}

void WebClient::interrupt() { link_->interrupt(); }

std::uint64_t WebClient::times_connected() const { return link_->times_connected(); }

}  // namespace allot::http
