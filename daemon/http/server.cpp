#include "daemon/http/server.hpp"

#include "daemon/http/connection.hpp"

#include <pthread.h>

#include <thread>

namespace allot::http {
namespace {

std::optional<asio::ssl::context> load_tls(const config::HttpSettings& settings) {
  if (settings.certificate.empty()) return std::nullopt;
  asio::ssl::context tls(asio::ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
  try {
    tls.use_certificate_chain_file(settings.certificate);
    tls.use_private_key_file(settings.private_key, asio::ssl::context::pem);
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(fmt::format("cannot serve TLS with the PEM files {} and {}: {}",
                                         settings.certificate.string(), settings.private_key.string(),
                                         error.code().message()));
  }
  return tls;
}

}  // namespace

class Server::Listener {
 public:
  Listener(const config::HttpSettings& settings, Router router)
      : shared_{.router = std::move(router),
                .tls = load_tls(settings),
                .max_connections = settings.max_connections} {
    try {
      acceptor_ = Tcp::acceptor(io_, {asio::ip::make_address(settings.address), settings.port});
    } catch (const boost::system::system_error& error) {
      throw std::runtime_error(fmt::format("cannot listen on {} port {}: {}; see [http] in the config",
                                           settings.address, settings.port, error.code().message()));
    }
    fcntl(acceptor_.native_handle(), F_SETFD, FD_CLOEXEC);
    shared_.mailbox->io = &io_;
    const Tcp::endpoint at = acceptor_.local_endpoint();
    const std::string host = at.address().to_string();
    url = fmt::format("{}://{}:{}", shared_.tls ? "https" : "http",
                      at.address().is_v6() ? "[" + host + "]" : host, at.port());
    accept();
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), "allot-http");
      io_.run();
    });
  }

  ~Listener() {
    {
      const std::lock_guard lock(shared_.mailbox->mutex);
      shared_.mailbox->io = nullptr;
    }
    io_.stop();
    thread_.join();
    shared_.connections.clear();
  }

  std::string url;

 private:
  void accept() {
    acceptor_.async_accept(io_, [this](beast::error_code error, Socket socket) {
      if (error) return accept_later();
      if (shared_.connections.size() < shared_.max_connections || make_room())
        HttpConnection::start(shared_, std::move(socket));
      if (!std::exchange(is_sweeping_, true)) sweep();
      accept();
    });
  }

  // One timer for all, since a request moves its deadline three times.
  void sweep() {
    std::vector<std::shared_ptr<HttpConnection>> overdue;
    const auto now = HttpConnection::Clock::now();
    for (const auto& [id, connection] : shared_.connections) {
      if (connection->deadline() <= now) overdue.push_back(connection);
    }
    for (const auto& connection : overdue) connection->close();
    is_sweeping_ = !shared_.connections.empty();
    if (!is_sweeping_) return;
    sweeper_.expires_after(std::chrono::seconds(1));
    sweeper_.async_wait([this](beast::error_code) { sweep(); });
  }

  // Out of descriptors, most likely: trying again at once would spin.
  void accept_later() {
    pause_.expires_after(std::chrono::milliseconds(100));
    pause_.async_wait([this](beast::error_code) { accept(); });
  }

  // Connections that ask for nothing, or stall, must not keep out one that will ask. A few idle ones are
  // spared, since each new one is idle until its headers come.
  bool make_room() {
    const auto requests_of = [](const HttpConnection& each) {
      return each.load() ? each.load()->requests : SIZE_MAX;
    };
    // First those with no token, then the busiest principal's; and of those, the oldest.
    const auto goes_before = [&](const HttpConnection& one, const HttpConnection& other) {
      return std::pair(requests_of(other), one.waiting_since()) <
             std::pair(requests_of(one), other.waiting_since());
    };
    HttpConnection* idlest = nullptr;
    HttpConnection* stalled = nullptr;
    std::size_t idle = 0;
    for (const auto& [id, connection] : shared_.connections) {
      if (connection->waiting_since()) {
        if (!stalled || goes_before(*connection, *stalled)) stalled = connection.get();
      } else if (connection->idle_since()) {
        ++idle;
        if (!idlest || connection->idle_since() < idlest->idle_since()) idlest = connection.get();
      }
    }
    HttpConnection* const chosen = stalled && idle < shared_.spare_connections() ? stalled : idlest;
    if (chosen) chosen->close();
    return chosen != nullptr;
  }

  ServerState shared_;
  asio::io_context io_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};  // other threads only post to it
  Tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  asio::steady_timer sweeper_{io_};
  bool is_sweeping_ = false;
  std::thread thread_;
};

Server::Server(const config::HttpSettings& settings, Router router)
    : listener_(std::make_unique<Listener>(settings, std::move(router))), url_(listener_->url) {}

Server::~Server() = default;

}  // namespace allot::http
