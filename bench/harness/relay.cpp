#include "bench/harness/relay.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

namespace allot::harness {
namespace {

// Negative if `attach`, which is bind or connect, fails.
int tcp_socket(int port, int (*attach)(int, const sockaddr*, socklen_t)) {
  const sockaddr_in address{
      AF_INET, htons(static_cast<std::uint16_t>(port)), {inet_addr(own_address().c_str())}};
  const int made = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  setsockopt(made, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (attach(made, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return made;
  close(made);
  return -1;
}

bool send_all(int to, std::string_view bytes) {
  return send(to, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

}  // namespace

Relay::Relay(const std::vector<int>& ports) {
  for (const int behind : ports) {
    const int port = free_port();
    const int listener = tcp_socket(port, bind);
    if (listen(listener, SOMAXCONN) != 0) throw std::system_error(errno, std::generic_category(), "listen");
    listeners_.emplace_back(listener, behind);
    endpoints_.push_back(fmt::format("http://{}:{}", own_address(), port));
  }
  thread_ = std::thread([this] { run(); });
}

Relay::~Relay() {
  stopping_ = true;
  thread_.join();
  for (const auto& [listener, port] : listeners_) close(listener);
  for (const Link& link : links_) {
    close(link.client);
    close(link.server);
  }
}

void Relay::cut() {
  const std::scoped_lock lock(mutex_);
  cut_ = true;
}

void Relay::mend() {
  const std::scoped_lock lock(mutex_);
  cut_ = false;
}

void Relay::set_trap(std::string text, Trap what) {
  const std::scoped_lock lock(mutex_);
  trap_text_ = std::move(text);
  trap_ = what;
}

bool Relay::has_caught() {
  const std::scoped_lock lock(mutex_);
  return !(trap_ == Trap::request ? kept_request_ : kept_answer_).empty();
}

std::string Relay::release() {
  std::unique_lock lock(mutex_);
  for (const Link& link : links_) {
    if (link.trapped) send_all(link.server, std::exchange(kept_request_, ""));
  }
  lock.unlock();
  std::string answer;
  std::ignore = eventually([&] {
    const std::scoped_lock again(mutex_);
    answer = kept_answer_;
    return answer.find("\"header\"") != std::string::npos;
  });
  return answer;
}

// Returns whether the link is still of use.
bool Relay::carry(Link& link, bool from_client) {
  std::string bytes(1 << 16, '\0');
  int& from = from_client ? link.client : link.server;
  const ssize_t size = read(from, bytes.data(), bytes.size());
  if (size <= 0 && link.trapped) close(std::exchange(from, -1));
  if (size <= 0) return link.trapped;
  bytes.resize(size);
  link.severed |= cut_;
  if (from_client && !link.severed && !trap_text_.empty() && bytes.find(trap_text_) != std::string::npos) {
    trap_text_.clear();
    link.trapped = true;
  }
  if (link.trapped && (!from_client || trap_ == Trap::request)) {
    (from_client ? kept_request_ : kept_answer_) += bytes;
    return true;
  }
  return link.severed || send_all(from_client ? link.server : link.client, bytes);
}

void Relay::run() {
  while (!stopping_) {
    std::vector<pollfd> waits;
    waits.reserve(2 * links_.size() + listeners_.size());
    for (const Link& link : links_) waits.insert(waits.end(), {{link.client, POLLIN}, {link.server, POLLIN}});
    for (const auto& [listener, port] : listeners_) waits.push_back({listener, POLLIN});
    poll(waits.data(), waits.size(), 20);
    const std::scoped_lock lock(mutex_);
    auto wait = waits.begin();
    for (auto link = links_.begin(); link != links_.end(); wait += 2) {
      if ((wait[0].revents == 0 || carry(*link, true)) && (wait[1].revents == 0 || carry(*link, false))) {
        ++link;
        continue;
      }
      close(link->client);
      close(link->server);
      link = links_.erase(link);
    }
    for (const auto& [listener, port] : listeners_) {
      if ((wait++)->revents == 0) continue;
      const Link link{accept4(listener, nullptr, nullptr, SOCK_CLOEXEC), tcp_socket(port, connect)};
      if (link.server >= 0) links_.push_back(link);
      if (link.server < 0) close(link.client);
    }
  }
}

}  // namespace allot::harness
