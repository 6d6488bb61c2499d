#include "daemon/control/server.hpp"

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/write.hpp>
#include <deque>
#include <map>

namespace allot::server {

namespace asio = boost::asio;
using Local = asio::local::stream_protocol;
using boost::system::error_code;

struct Server::State {
  void accept();
  void await_signal();
  void schedule(const std::shared_ptr<asio::steady_timer>& timer, std::chrono::milliseconds period,
                const std::function<void()>& work);

  Roles roles;
  std::map<std::string, std::pair<Role, Route>> routes;
  std::function<void()> on_hangup;
  std::filesystem::path socket;
  std::map<uid_t, std::atomic<unsigned>> connections;
  asio::io_context io{1};
  unsigned long_readers = 0;
  std::deque<std::shared_ptr<Session>> long_queue;
  Local::acceptor acceptor{io};
  asio::steady_timer accept_again{io};
  asio::signal_set signals{io, SIGINT, SIGTERM, SIGHUP};
  asio::thread_pool workers{2};
};

// One request and its answer.
class Server::Session : public std::enable_shared_from_this<Session> {
 public:
  Session(State& state, Local::socket socket)
      : state_(state),
        socket_(std::move(socket)),
        deadline_(state.io),
        peer_(identify()),
        connections_(state.connections[peer_.uid]) {
    ++connections_;
  }
  ~Session() { --connections_; }

  void start() {
    role_ = state_.roles(peer_);
    if (role_ == Role::stranger) {
      return send(failure("forbidden", peer_.describe() + " is not let in by [access] in allotd's config"),
                  {});
    }
    if (connections_ > kMaxConnectionsPerUser) {
      return send(
          failure("busy", fmt::format("a user may have {} requests under way", kMaxConnectionsPerUser)), {});
    }
    close_if_slow();
    read(kShortRequestBytes);
  }

 private:
  static constexpr unsigned kMaxConnectionsPerUser = 1024;
  static constexpr std::size_t kShortRequestBytes = 64 << 10;
  static constexpr unsigned kLongRequestsAtOnce = 4;

  void close_if_slow() {
    deadline_.expires_after(std::chrono::seconds(30));
    deadline_.async_wait([self = shared_from_this()](const error_code& cancelled) {
      if (!cancelled) self->socket_.close();
    });
  }

  void read(std::size_t limit) {
    asio::async_read_until(socket_, asio::dynamic_buffer(line_, limit), '\n',
                           [self = shared_from_this(), limit](const error_code& error, std::size_t size) {
                             if (limit == kShortRequestBytes && error == asio::error::not_found)
                               return self->read_long();
                             self->dispatch(error, size);
                             if (limit != kShortRequestBytes) self->pass_turn();
                           });
  }

  // Long requests take turns, which bounds the memory that they need.
  void read_long() {
    if (state_.long_readers == kLongRequestsAtOnce) return state_.long_queue.push_back(shared_from_this());
    ++state_.long_readers;
    read(kMaxRequestBytes);
  }
  void pass_turn() {
    --state_.long_readers;
    if (state_.long_queue.empty()) return;
    const std::shared_ptr<Session> next = std::move(state_.long_queue.front());
    state_.long_queue.pop_front();
    next->read_long();
  }

  Peer identify() {
    ucred credentials{.pid = 0, .uid = static_cast<uid_t>(-1), .gid = static_cast<gid_t>(-1)};
    socklen_t size = sizeof credentials;
    getsockopt(socket_.native_handle(), SOL_SOCKET, SO_PEERCRED, &credentials, &size);
    std::vector<gid_t> groups(1024);
    size = static_cast<socklen_t>(groups.size() * sizeof(gid_t));
    const bool listed =
        getsockopt(socket_.native_handle(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0;
    groups.resize(listed ? size / sizeof(gid_t) : 0);
    groups.push_back(credentials.gid);
    return {credentials.uid, credentials.pid, std::move(groups)};
  }

  void dispatch(const error_code& error, std::size_t size) try {
    deadline_.cancel();
    if (error == asio::error::not_found)
      throw Refused("invalid", fmt::format("a request may have {} bytes", kMaxRequestBytes));
    if (error) return;
    const Json request = parse_request(std::string_view(std::exchange(line_, {})).substr(0, size));
    const auto route = state_.routes.find(request["op"].get<std::string>());
    if (route == state_.routes.end()) throw Refused("invalid", "this daemon has no such operation");
    if (role_ < route->second.first)
      throw Refused("forbidden", peer_.describe() + (route->second.first == Role::admin
                                                         ? " is not among the admins of [access]"
                                                         : " is not among the users of [access]"));
    route->second.second(
        request, peer_, Reply([self = shared_from_this()](Json answer, std::vector<shm::Descriptor> files) {
          asio::post(self->state_.io, [self, answer = std::move(answer), files = std::move(files)] {
            self->send(answer, files);
          });
        }));
  } catch (const std::exception&) {
    send(failure_for_current_exception(), {});
  }

  void send(const Json& answer, const std::vector<shm::Descriptor>& files) {
    line_ = answer.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
    if (!files.empty()) return send_with(files);
    close_if_slow();
    asio::async_write(
        socket_, asio::buffer(line_),
        [self = shared_from_this()](const error_code&, std::size_t) { self->deadline_.cancel(); });
  }

  // Such an answer is short, and the socket's buffer is empty.
  void send_with(const std::vector<shm::Descriptor>& files) {
    std::vector<char> rights(CMSG_SPACE(files.size() * sizeof(int)));
    iovec from{line_.data(), line_.size()};
    const msghdr message{
        .msg_iov = &from, .msg_iovlen = 1, .msg_control = rights.data(), .msg_controllen = rights.size()};
    cmsghdr* const header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(files.size() * sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    static_assert(sizeof(shm::Descriptor) == sizeof(int));
    std::memcpy(CMSG_DATA(header), static_cast<const void*>(files.data()), files.size() * sizeof(int));
    sendmsg(socket_.native_handle(), &message, MSG_NOSIGNAL | MSG_DONTWAIT);
  }

  State& state_;
  Local::socket socket_;
  asio::steady_timer deadline_;
  Peer peer_;
  std::atomic<unsigned>& connections_;  // of its user; a reply may be dropped on any thread
  Role role_ = Role::stranger;
  std::string line_;
};

void Server::State::accept() {
  acceptor.async_accept([this](const error_code& error, Local::socket client) {
    if (!error) {
      std::make_shared<Session>(*this, std::move(client))->start();
      return accept();
    }
    spdlog::warn("cannot accept a client: {}", error.message());
    accept_again.expires_after(std::chrono::milliseconds(100));
    accept_again.async_wait([this](const error_code&) { accept(); });
  });
}

void Server::State::await_signal() {
  signals.async_wait([this](const error_code&, int signal) {
    if (signal != SIGHUP) return io.stop();
    on_hangup();
    await_signal();
  });
}

void Server::State::schedule(const std::shared_ptr<asio::steady_timer>& timer,
                             std::chrono::milliseconds period, const std::function<void()>& work) {
  timer->expires_after(period);
  timer->async_wait([this, timer, period, work](const error_code&) {
    asio::post(workers, [this, timer, period, work] {
      try {
        work();
      } catch (const std::exception& error) {
        spdlog::error("{}", error.what());
      }
      asio::post(io, [this, timer, period, work] { schedule(timer, period, work); });
    });
  });
}

Server::Server(Roles roles) : state_(std::make_unique<State>()) { state_->roles = std::move(roles); }

Server::~Server() = default;

void Server::route(const std::string& op, Role needed, Route route) {
  state_->routes[op] = {needed, std::move(route)};
}

void Server::answer_from_worker(const Reply& reply, std::function<Json()> work) {
  asio::post(state_->workers, [reply, work = std::move(work)] {
    try {
      reply(work());
    } catch (const std::exception&) {
      reply(failure_for_current_exception());
    }
  });
}

void Server::repeat(std::chrono::milliseconds period, std::function<void()> work) {
  asio::post(state_->io, [this, period, work = std::move(work)] {
    state_->schedule(std::make_shared<asio::steady_timer>(state_->io), period, work);
  });
}

void Server::on_hangup(std::function<void()> handler) { state_->on_hangup = std::move(handler); }

void Server::listen(const std::filesystem::path& socket) try {
  const Local::endpoint endpoint(socket);
  if (std::filesystem::is_socket(socket)) {
    error_code refused;
    if (!Local::socket(state_->io).connect(endpoint, refused))
      throw std::runtime_error("another daemon is listening on " + socket.native());
    std::filesystem::remove(socket);
  }
  state_->acceptor = Local::acceptor(state_->io, endpoint, false);
  state_->socket = socket;
  // Each connection is judged by its credentials, so that a reload can let others in and tell a stranger why
  // not.
  chmod(socket.c_str(), 0666);
} catch (const boost::system::system_error& error) {
  throw std::runtime_error(fmt::format("cannot listen on {}: {}", socket.native(), error.code().message()));
}

void Server::run() {
  state_->accept();
  state_->await_signal();
  state_->io.run();
  state_->acceptor.close();
  unlink(state_->socket.c_str());
  state_->workers.stop();
  state_->workers.join();
}

void Server::stop() { state_->io.stop(); }

}  // namespace allot::server
