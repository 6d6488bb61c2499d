// One HTTP connection. All but the mailbox belongs to the server's thread.
#pragma once

#include "daemon/http/parser.hpp"
#include "daemon/http/router.hpp"

#include <fmt/core.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>

#include <array>
#include <map>
#include <memory>
#include <mutex>

namespace allot::http {

namespace asio = boost::asio;
namespace beast = boost::beast;
using Tcp = asio::ip::tcp;
// Tcp::socket would reach its executor through a copied wrapper at each read and write.
using Socket = asio::basic_stream_socket<Tcp, asio::io_context::executor_type>;

class HttpConnection;

// How other threads reach the server, for as long as there is one.
struct Mailbox {
  std::mutex mutex;
  asio::io_context* io = nullptr;
};

// What one principal's requests are using, from their headers until their responses are out.
struct Load {
  std::size_t requests = 0;
  std::size_t body_bytes = 0;  // of those still arriving
};

struct ServerState {
  Router router;
  std::optional<asio::ssl::context> tls;
  std::shared_ptr<Mailbox> mailbox = std::make_shared<Mailbox>();
  std::map<std::uint64_t, std::shared_ptr<HttpConnection>> connections;
  std::size_t max_connections = 0;
  std::uint64_t next_id = 0;
  std::map<std::string, Load> load_by_principal;
  std::map<std::string, std::size_t> requests_by_domain;
  std::pair<std::time_t, std::string> date;  // of the last response

  // No one principal's requests can take these.
  [[nodiscard]] std::size_t spare_connections() const {
    return std::max<std::size_t>(max_connections / 4, 1);
  }
};

class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  using Clock = std::chrono::steady_clock;

  static void start(ServerState& shared, Socket socket);
  HttpConnection(ServerState& shared, Socket socket);

  void close();
  // When it is to be closed, unless its peer gets on.
  [[nodiscard]] Clock::time_point deadline() const { return deadline_; }
  // Since when it has been waiting for a request's headers, if it is.
  [[nodiscard]] std::optional<Clock::time_point> idle_since() const { return idle_since_; }
  // Since when it has been waiting for its peer to send a body or take a response, if it is.
  [[nodiscard]] std::optional<Clock::time_point> waiting_since() const { return waiting_since_; }
  // Of the request under way. Null if there is none, or it has no token.
  [[nodiscard]] const Load* load() const { return load_; }

 private:
  using Step = void (HttpConnection::*)();
  // One type for every completion keeps Asio's templates to one copy each.
  struct Done {
    std::shared_ptr<HttpConnection> self;
    Step next;
    bool is_read;

    void operator()(beast::error_code error, std::size_t bytes) const;
  };

  void read_then(Step next);
  void write_then(Step next);
  void await_request();
  void parse();
  bool admit();
  std::optional<Response> begin_request();
  void end_request();
  bool account_for_body();
  void dispatch();
  void refuse(const Response& response);
  void send(const Response& response, bool keep_alive);
  void linger();
  void drain();
  void release_body();

  ServerState& shared_;
  const std::uint64_t id_;
  Socket socket_;
  std::optional<asio::ssl::stream<Socket&>> tls_;
  Clock::time_point deadline_ = Clock::time_point::max();
  std::optional<Clock::time_point> idle_since_;
  std::optional<Clock::time_point> waiting_since_;

  std::array<char, 32'768> block_;
  std::string input_;
  std::string output_;
  Request request_;
  std::optional<RequestParser> parser_;
  const Route* route_ = nullptr;
  bool is_head_ = false;
  bool may_be_cached_ = true;
  Load* load_ = nullptr;
  std::size_t* domain_requests_ = nullptr;
  std::size_t body_bytes_ = 0;
};

}  // namespace allot::http
