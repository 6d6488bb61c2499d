// One HTTP connection. All but the mailbox belongs to the server's thread.
#pragma once

#include "daemon/http/router.hpp"

#include <fmt/core.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include <array>
#include <map>
#include <memory>
#include <mutex>

namespace allot::http {

namespace asio = boost::asio;
namespace beast = boost::beast;
using Tcp = asio::ip::tcp;

class Connection;

// How other threads reach the server, for as long as there is one.
struct Mailbox {
  std::mutex mutex;
  asio::io_context* io = nullptr;
};

struct Shared {
  Router router;
  std::optional<asio::ssl::context> tls;
  std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();
  std::map<std::uint64_t, std::shared_ptr<Connection>> connections;
  std::size_t max_connections = 0;
  std::uint64_t next_id = 0;
  std::map<const config::Principal*, std::size_t> body_bytes;  // of requests still arriving
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Clock = std::chrono::steady_clock;

  static void start(Shared& shared, Tcp::socket socket);
  Connection(Shared& shared, Tcp::socket socket);

  void close();
  // Since when it has been waiting for a request's headers, if it is.
  [[nodiscard]] std::optional<Clock::time_point> idle_since() const { return idle_since_; }

 private:
  // One type for every completion keeps Asio's templates to one copy each.
  using Done = std::function<void(beast::error_code, std::size_t)>;
  using Step = void (Connection::*)();

  void allow(Clock::duration time);
  void read_then(Step next);
  void write_then(Step next);
  void await_request();
  void parse();
  bool admit();
  [[nodiscard]] bool domain_has_room() const;
  bool account_for_body();
  void dispatch();
  void refuse(Response response);
  void send(Response response, bool keep_alive);
  void linger();
  void drain();
  void release_body();

  Shared& shared_;
  const std::uint64_t id_;
  Tcp::socket socket_;
  std::optional<asio::ssl::stream<Tcp::socket&>> tls_;
  asio::steady_timer deadline_;
  std::optional<Clock::time_point> idle_since_;

  std::array<char, 32'768> block_;
  std::string input_;
  std::string output_;
  std::optional<beast::http::request_parser<beast::http::string_body>> parser_;
  Request request_;
  const Route* route_ = nullptr;
  std::string domain_;  // of the request under way
  std::size_t body_bytes_ = 0;
};

}  // namespace allot::http
