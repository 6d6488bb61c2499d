#include "daemon/socket/server.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/signal_set.hpp>

#include "daemon/socket/session.hpp"

namespace allot::server {
namespace {

constexpr unsigned kMaxUnderWay = 1024;
// A caller sends its request as soon as it has connected.
constexpr std::chrono::milliseconds kSilenceWhenFull(100);
// Enough for the library's batches of events. Only an admin's reconciliation needs more.
constexpr std::size_t kMaxDomainRequestBytes = 2 << 20;

Peer identify(int socket) {
  ucred credentials{.pid = 0, .uid = static_cast<uid_t>(-1), .gid = static_cast<gid_t>(-1)};
  socklen_t size = sizeof credentials;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  std::vector<gid_t> groups(64);
  for (;; groups.resize(size / sizeof(gid_t))) {
    size = static_cast<socklen_t>(groups.size() * sizeof(gid_t));
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0) break;
    // Without its groups, a domain's member could pass for a user of the host's own domain.
    if (errno != ERANGE) return {static_cast<uid_t>(-1), 0, {}};
  }
  groups.resize(size / sizeof(gid_t));
  groups.push_back(credentials.gid);
  return {credentials.uid, credentials.pid, std::move(groups)};
}

// At once, so that those who are turned away hold no descriptor.
void turn_away(Local::socket& client, std::string_view status, const std::string& message) {
  const std::string line = failure(status, message).dump() + '\n';
  ::send(client.native_handle(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

}  // namespace

struct SocketServer::State {
  using Clock = std::chrono::steady_clock;

  void accept();
  void accept_after(std::chrono::milliseconds pause);
  [[nodiscard]] bool is_full() const;
  void close_the_silent();
  void welcome(Local::socket client);
  void dispatch(const Json& request, const Peer& peer, const Authenticator::Pass& pass,
                const Reply& reply) const;
  void await_signal();

  const Authenticator* authenticator = nullptr;
  std::function<void()> on_hangup;
  std::filesystem::path socket;
  std::size_t most_requests = 0;
  unsigned most_for_a_domain = 0;
  std::map<uid_t, std::atomic<unsigned>> under_way_by_user;
  std::map<std::string, std::atomic<unsigned>> under_way_by_domain;
  std::map<std::string, Dispatcher> dispatchers;
  Dispatcher& host = dispatchers[""];
  std::deque<std::pair<Clock::time_point, std::weak_ptr<Session>>> arrivals;  // oldest first
  std::vector<std::weak_ptr<Session>> sessions;
  std::size_t sweep_at = 0;
  asio::io_context io{1};
  Local::acceptor acceptor{io};
  asio::steady_timer accept_again{io};
  asio::signal_set signals{io, SIGINT, SIGTERM, SIGHUP};
};

bool SocketServer::State::is_full() const {
  std::size_t requests = 0;
  for (const auto& [user, count] : under_way_by_user) requests += count;
  for (const auto& [domain, count] : under_way_by_domain) requests += count;
  return requests >= most_requests;
}

void SocketServer::State::close_the_silent() {
  for (; !arrivals.empty() && Clock::now() - arrivals.front().first > kSilenceWhenFull;
       arrivals.pop_front()) {
    if (const std::shared_ptr<Session> session = arrivals.front().second.lock()) session->close_if_silent();
  }
}

void SocketServer::State::accept_after(std::chrono::milliseconds pause) {
  accept_again.expires_after(pause);
  accept_again.async_wait([this](const error_code&) { accept(); });
}

void SocketServer::State::accept() {
  if (is_full()) {
    close_the_silent();
    return accept_after(std::chrono::milliseconds(1));
  }
  acceptor.async_accept([this](const error_code& error, Local::socket client) {
    if (!error) {
      welcome(std::move(client));
      return accept();
    }
    spdlog::warn("cannot accept a client: {}", error.message());
    accept_after(std::chrono::milliseconds(100));
  });
}

void SocketServer::State::welcome(Local::socket client) {
  const Peer peer = identify(client.native_handle());
  const Authenticator::Pass pass = authenticator->admit(peer);
  if (pass.role == Role::stranger)
    return turn_away(client, "forbidden",
                     peer.describe() + " is not let in by [access] or a [[domain]] in allotd's config");
  const bool of_host = pass.domain.empty();
  std::atomic<unsigned>& under_way = of_host ? under_way_by_user[peer.uid] : under_way_by_domain[pass.domain];
  if (const unsigned most = of_host ? kMaxUnderWay : most_for_a_domain; under_way >= most) {
    return turn_away(client, "busy",
                     fmt::format("a {} may have {} requests under way", of_host ? "user" : "domain", most));
  }
  const auto session = std::make_shared<Session>(
      dispatchers.at(pass.domain).state(), client.release(), under_way,
      [this, peer, pass](const Json& request, const Reply& reply) { dispatch(request, peer, pass, reply); });
  session->start();
  // Swept when it has doubled, as the first to come may be the last to go.
  if (sessions.size() >= sweep_at) {
    std::erase_if(arrivals, [](const auto& arrival) { return arrival.second.expired(); });
    std::erase_if(sessions, std::mem_fn(&std::weak_ptr<Session>::expired));
    sweep_at = 2 * sessions.size() + 64;
  }
  sessions.push_back(session);
  arrivals.emplace_back(Clock::now(), session);
}

void SocketServer::State::dispatch(const Json& request, const Peer& peer, const Authenticator::Pass& pass,
                                   const Reply& reply) const {
  const auto& op = request["op"].get_ref<const std::string&>();
  const auto* routes = &dispatchers.at(authenticator->direct(request, peer, pass)).state().routes;
  if (!routes->contains(op)) {
    routes = &host.state().routes;
    if (!routes->contains(op)) throw Refused("invalid", "this daemon has no such operation");
    if (pass.role != Role::admin)
      throw Refused("forbidden", peer.describe() + " is in a domain, and this concerns the whole host");
  }
  const auto& [needed, route] = routes->at(op);
  if (pass.role < needed) {
    throw Refused("forbidden",
                  peer.describe() + (needed == Role::admin ? " is not among the admins of [access]"
                                                           : " is not among the users of [access]"));
  }
  route(request, peer, reply);
}

void SocketServer::State::await_signal() {
  signals.async_wait([this](const error_code&, int signal) {
    if (signal != SIGHUP) return io.stop();
    on_hangup();
    await_signal();
  });
}

SocketServer::SocketServer() : state_(std::make_unique<State>()) {}

// One dispatcher's workers may hold the last reference to a session of another's.
SocketServer::~SocketServer() {
  for (auto& [domain, dispatcher] : state_->dispatchers) {
    for (auto& workers : dispatcher.state().workers) workers.pool.reset();
  }
}

Dispatcher& SocketServer::dispatcher(const std::string& domain) {
  const auto [entry, is_new] = state_->dispatchers.try_emplace(domain);
  if (is_new) entry->second.state().max_request_bytes = kMaxDomainRequestBytes;
  return entry->second;
}

Dispatcher& SocketServer::host() { return state_->host; }

void SocketServer::on_hangup(std::function<void()> handler) { state_->on_hangup = std::move(handler); }

void SocketServer::listen(const std::filesystem::path& socket) try {
  const Local::endpoint endpoint(socket);
  if (std::filesystem::is_socket(socket)) {
    error_code refused;
    if (!Local::socket(state_->io).connect(endpoint, refused))
      throw std::runtime_error("another daemon is listening on " + socket.native());
    std::filesystem::remove(socket);
  }
  state_->acceptor = Local::acceptor(state_->io, endpoint, false);
  state_->socket = socket;
  // Credentials decide, so that a reload can let others in, and a stranger is told why not.
  chmod(socket.c_str(), 0666);
} catch (const boost::system::system_error& error) {
  throw std::runtime_error(fmt::format("cannot listen on {}: {}", socket.native(), error.code().message()));
}

void SocketServer::run(const Authenticator& authenticator, std::size_t most_requests) {
  state_->authenticator = &authenticator;
  state_->most_requests = most_requests;
  state_->most_for_a_domain =
      static_cast<unsigned>(std::min<std::size_t>(most_requests / state_->dispatchers.size(), kMaxUnderWay));
  for (auto& [domain, dispatcher] : state_->dispatchers) {
    dispatcher.state().thread = std::thread([&io = dispatcher.state().io] {
      pthread_setname_np(pthread_self(), "allotd-socket");
      const auto even_when_idle = asio::make_work_guard(io);
      io.run();
    });
  }
  state_->accept();
  state_->await_signal();
  state_->io.run();
  state_->acceptor.close();
  unlink(state_->socket.c_str());
  for (auto& [domain, dispatcher] : state_->dispatchers) {
    dispatcher.state().io.stop();
    dispatcher.state().thread.join();
    for (auto& workers : dispatcher.state().workers) workers.pool->stop();
  }
  for (auto& [domain, dispatcher] : state_->dispatchers) {
    for (auto& workers : dispatcher.state().workers) workers.pool->join();
  }
  // They will get no answer, and one of them may be the daemon's own client, which it is about to wait for.
  for (const std::weak_ptr<Session>& each : state_->sessions) {
    if (const std::shared_ptr<Session> session = each.lock()) session->hang_up();
  }
}

void SocketServer::stop() { state_->io.stop(); }

}  // namespace allot::server
