#include "daemon/http/connection.hpp"

#include <absl/strings/match.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <fmt/format.h>

#include <boost/asio/dispatch.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/error.hpp>
#include <boost/beast/http/status.hpp>

namespace allot::http {
namespace {

constexpr std::uint32_t kMaxHeaderBytes = 16 << 10;
constexpr std::size_t kMaxArrivingBytesPerPrincipal = 64 << 20;
constexpr std::chrono::seconds kPatience(60);  // for the headers, the body and the response, each
constexpr std::chrono::seconds kLinger(2);

Response too_large(std::size_t limit) {
  return failure(413, "invalid", fmt::format("the body is over the limit of {} bytes", limit));
}

// RFC 9112, 6.1. Beast would take a body in any other coding for the next request.
bool has_unknown_coding(const Request& request) {
  return std::ranges::any_of(request.headers, [](const auto& field) {
    return field.first == "transfer-encoding" && !absl::EqualsIgnoreCase(field.second, "chunked");
  });
}

}  // namespace

HttpConnection::HttpConnection(ServerState& shared, Socket socket)
    : shared_(shared), id_(shared.next_id++), socket_(std::move(socket)) {
  beast::error_code ignored;
  std::ignore = socket_.set_option(Tcp::no_delay(true), ignored);
  fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
}

void HttpConnection::start(ServerState& shared, Socket socket) {
  const auto self = std::make_shared<HttpConnection>(shared, std::move(socket));
  shared.connections.emplace(self->id_, self);
  if (!shared.tls) return self->await_request();
  self->idle_since_ = Clock::now();
  self->deadline_ = *self->idle_since_ + kPatience;
  self->tls_.emplace(self->socket_, *shared.tls)
      .async_handshake(asio::ssl::stream_base::server,
                       [self](beast::error_code error) { error ? self->close() : self->await_request(); });
}

void HttpConnection::close() {
  const auto self = shared_from_this();
  beast::error_code ignored;
  std::ignore = socket_.close(ignored);
  end_request();
  shared_.connections.erase(id_);
}

void HttpConnection::Done::operator()(beast::error_code error, std::size_t bytes) const {
  if (error || !self->socket_.is_open()) return self->close();
  if (is_read) self->input_.append(self->block_.data(), bytes);
  if (!is_read && self->output_.capacity() > kMaxHeaderBytes) std::string().swap(self->output_);
  (*self.*next)();
}

void HttpConnection::read_then(Step next) {
  Done done{shared_from_this(), next, true};
  tls_ ? tls_->async_read_some(asio::buffer(block_), std::move(done))
       : socket_.async_read_some(asio::buffer(block_), std::move(done));
}

void HttpConnection::write_then(Step next) {
  Done done{shared_from_this(), next, false};
  tls_ ? asio::async_write(*tls_, asio::buffer(output_), std::move(done))
       : asio::async_write(socket_, asio::buffer(output_), std::move(done));
}

void HttpConnection::await_request() {
  parser_.emplace(request_);
  parser_->header_limit(kMaxHeaderBytes);
  parser_->body_limit(std::numeric_limits<std::uint64_t>::max());  // until the route is known
  request_ = {};
  route_ = nullptr;
  is_head_ = false;
  may_be_cached_ = true;
  end_request();
  idle_since_ = Clock::now();
  deadline_ = *idle_since_ + kPatience;
  parse();
}

void HttpConnection::parse() {
  while (!parser_->is_done()) {
    // RFC 9112, 2.2: some clients send an empty line after a body.
    if (!parser_->got_some()) input_.erase(0, input_.find_first_not_of("\r\n"));
    if (input_.empty()) return read_then(&HttpConnection::parse);
    beast::error_code error;
    input_.erase(0, parser_->put(asio::buffer(input_), error));
    // A chunk's header or a trailer could otherwise grow for ever.
    const bool overlong = error == beast::http::error::need_more && input_.size() > kMaxHeaderBytes;
    if (overlong || error == beast::http::error::header_limit) {
      return refuse(failure(431, "invalid",
                            fmt::format("the headers are over the limit of {} bytes", kMaxHeaderBytes)));
    }
    if (error == beast::http::error::need_more) return read_then(&HttpConnection::parse);
    if (error == beast::http::error::body_limit)
      return refuse(too_large(route_ ? route_->max_body_bytes : 0));
    if (error) return refuse(failure(400, "invalid", "not HTTP/1.1: " + error.message()));
    if (!route_ && parser_->is_header_done() && !admit()) return;
    if (route_ && !account_for_body()) return;
  }
  dispatch();
}

// Whether parsing goes on at once.
bool HttpConnection::admit() {
  idle_since_.reset();
  waiting_since_ = Clock::now();
  is_head_ = parser_->is_head();
  may_be_cached_ = request_.method == "GET";  // RFC 9110, 9.2.3
  if (has_unknown_coding(request_)) {
    refuse(failure(501, "invalid", "the only Transfer-Encoding is chunked"));
    return false;
  }
  auto admitted = shared_.router.admit(request_);
  if (auto* refusal = std::get_if<Response>(&admitted)) {
    refuse(*refusal);
    return false;
  }
  route_ = std::get<const Route*>(admitted);
  if (std::optional<Response> refusal = begin_request()) {
    refuse(*refusal);
    return false;
  }
  if (parser_->content_length().value_or(0) > route_->max_body_bytes) {
    refuse(too_large(route_->max_body_bytes));
    return false;
  }
  parser_->body_limit(route_->max_body_bytes);
  deadline_ = *waiting_since_ + kPatience;
  if (parser_->is_done() || !parser_->is_http_1_1() ||
      !absl::EqualsIgnoreCase(std::string(request_.header("expect")), "100-continue"))
    return true;
  output_ = "HTTP/1.1 100 Continue\r\n\r\n";
  write_then(&HttpConnection::parse);
  return false;
}

// A connection that awaits its answer is never closed to make room. So each domain gets an equal part of
// them, and no principal gets all.
std::optional<Response> HttpConnection::begin_request() {
  const config::PrincipalPtr& principal = request_.principal;
  if (!principal) return std::nullopt;
  load_ = &shared_.load_by_principal[principal->name];
  ++load_->requests;
  if (!principal->domain.empty()) {
    domain_requests_ = &shared_.requests_by_domain[principal->domain];
    if (++*domain_requests_ >
        std::max<std::size_t>(shared_.max_connections / shared_.router.hosted_domains(), 1))
      return failure(429, "busy", "this domain has too many requests under way");
  }
  const std::size_t most = std::max<std::size_t>(shared_.max_connections - shared_.spare_connections(), 1);
  if (load_->requests <= most) return std::nullopt;
  return failure(429, "busy", fmt::format("a token may have {} requests under way", most));
}

void HttpConnection::end_request() {
  release_body();
  waiting_since_.reset();
  if (load_ != nullptr) --std::exchange(load_, nullptr)->requests;
  if (domain_requests_ != nullptr) --*std::exchange(domain_requests_, nullptr);
}

bool HttpConnection::account_for_body() {
  if (load_ == nullptr) return true;  // the routes that need no token take no body
  const std::size_t bytes = request_.body.size();
  load_->body_bytes += bytes - std::exchange(body_bytes_, bytes);
  if (bytes == 0 || load_->body_bytes <= kMaxArrivingBytesPerPrincipal) return true;
  refuse(failure(429, "busy", "too many large requests are arriving with this token"));
  return false;
}

void HttpConnection::release_body() {
  if (load_ != nullptr) load_->body_bytes -= std::exchange(body_bytes_, 0);
}

void HttpConnection::dispatch() {
  release_body();
  deadline_ = Clock::time_point::max();
  waiting_since_.reset();
  const bool keep_alive = parser_->keep_alive() && parser_->is_http_1_1();
  // It holds an id and not the connection, as it may outlive the server.
  Respond respond = [mailbox = shared_.mailbox, shared = &shared_, id = id_, keep_alive](Response response) {
    const std::lock_guard lock(mailbox->mutex);
    if (!mailbox->io) return;
    asio::dispatch(*mailbox->io, [shared, id, keep_alive, response = std::move(response)] {
      const auto found = shared->connections.find(id);
      if (found != shared->connections.end()) found->second->send(response, keep_alive);
    });
  };
  try {
    route_->handle(std::exchange(request_, {}), std::move(respond));
  } catch (const std::exception& error) {
    refuse(failure(500, "unavailable", error.what()));
  }
}

void HttpConnection::refuse(const Response& response) {
  release_body();
  parser_.reset();
  std::string().swap(request_.body);
  send(response, false);
}

void HttpConnection::send(const Response& response, bool keep_alive) {
  if (const std::time_t now = std::time(nullptr); now != shared_.date.first)
    shared_.date = {now,
                    absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", absl::FromTimeT(now), absl::UTCTimeZone())};
  const auto reason = beast::http::obsolete_reason(static_cast<beast::http::status>(response.status));
  output_.assign("HTTP/1.1 ").append(fmt::format_int(response.status).c_str()).append(" ");
  output_.append(reason.data(), reason.size()).append("\r\n").append(response.headers);
  output_.append("Date: ").append(shared_.date.second).append("\r\n");
  if (may_be_cached_) output_.append("Cache-Control: no-store\r\n");
  if (!response.body.empty())
    output_.append("X-Content-Type-Options: nosniff\r\nContent-Type: ")
        .append(response.content_type.empty() ? std::string_view("application/json") : response.content_type)
        .append("\r\n");
  if (!keep_alive) output_.append("Connection: close\r\n");
  output_.append("Content-Length: ").append(fmt::format_int(response.body.size()).c_str()).append("\r\n\r\n");
  if (!is_head_) output_.append(response.body);
  waiting_since_ = Clock::now();
  deadline_ = *waiting_since_ + kPatience;
  write_then(keep_alive ? &HttpConnection::await_request : &HttpConnection::linger);
}

// To close with input unread would reset the connection, and could destroy the response on its way.
void HttpConnection::linger() {
  beast::error_code ignored;
  if (!tls_) std::ignore = socket_.shutdown(Socket::shutdown_send, ignored);
  idle_since_ = Clock::now();
  end_request();
  deadline_ = *idle_since_ + kLinger;
  drain();
}

void HttpConnection::drain() {
  input_.clear();
  read_then(&HttpConnection::drain);
}

}  // namespace allot::http
