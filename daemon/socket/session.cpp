#include "daemon/socket/session.hpp"

#include <fmt/core.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <boost/asio/post.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>

namespace allot::server {
namespace {

constexpr std::size_t kShortRequestBytes = 64 << 10;
constexpr unsigned kLongRequestsAtOnce = 4;

}  // namespace

Session::Session(Dispatcher::State& dispatcher, int socket, std::atomic<unsigned>& under_way,
                 Dispatch dispatch)
    : dispatcher_(dispatcher),
      socket_(dispatcher.io, Local(), socket),
      deadline_(dispatcher.io),
      under_way_(under_way),
      dispatch_(std::move(dispatch)) {
  ++under_way_;
}

void Session::start() {
  asio::post(dispatcher_.io, [self = shared_from_this()] {
    self->close_if_slow();
    self->read(kShortRequestBytes);
  });
}

void Session::close_if_silent() {
  asio::post(dispatcher_.io, [self = shared_from_this()] {
    if (self->silent_ && self->socket_.is_open()) self->socket_.close();
  });
}

void Session::hang_up() {
  if (socket_.is_open()) ::shutdown(socket_.native_handle(), SHUT_RDWR);
}

void Session::close_if_slow() {
  deadline_.expires_after(std::chrono::seconds(30));
  deadline_.async_wait([self = shared_from_this()](const error_code& cancelled) {
    if (!cancelled) self->socket_.close();
  });
}

void Session::read(std::size_t limit) {
  asio::async_read_until(socket_, asio::dynamic_buffer(line_, limit), '\n',
                         [self = shared_from_this(), limit](const error_code& error, std::size_t size) {
                           self->silent_ = false;
                           if (limit == kShortRequestBytes && error == asio::error::not_found)
                             return self->read_long();
                           self->take_request(error, size);
                           if (limit != kShortRequestBytes) self->pass_turn();
                         });
}

// Long requests take turns, which bounds the memory that they need.
void Session::read_long() {
  if (dispatcher_.long_readers == kLongRequestsAtOnce)
    return dispatcher_.long_queue.push_back(shared_from_this());
  ++dispatcher_.long_readers;
  read(dispatcher_.max_request_bytes);
}

void Session::pass_turn() {
  --dispatcher_.long_readers;
  if (dispatcher_.long_queue.empty()) return;
  const std::shared_ptr<Session> next = std::move(dispatcher_.long_queue.front());
  dispatcher_.long_queue.pop_front();
  next->read_long();
}

void Session::take_request(const error_code& error, std::size_t size) try {
  deadline_.cancel();
  if (error == asio::error::not_found)
    throw Refused("invalid", fmt::format("a request may have {} bytes", dispatcher_.max_request_bytes));
  if (error) return;
  const Json request = parse_request(std::string_view(std::exchange(line_, {})).substr(0, size));
  dispatch_(request, Reply([self = shared_from_this()](Json answer, std::vector<shm::Descriptor> files) {
              asio::post(self->dispatcher_.io, [self, answer = std::move(answer), files = std::move(files)] {
                self->send(answer, files);
              });
            }));
} catch (const std::exception&) {
  send(failure_for_current_exception(), {});
}

void Session::send(const Json& answer, const std::vector<shm::Descriptor>& files) {
  line_ = answer.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  if (!files.empty()) return send_with(files);
  close_if_slow();
  asio::async_write(
      socket_, asio::buffer(line_),
      [self = shared_from_this()](const error_code&, std::size_t) { self->deadline_.cancel(); });
}

// Such an answer is short, and the socket's buffer is empty.
void Session::send_with(const std::vector<shm::Descriptor>& files) {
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
  stay_until_read(std::chrono::milliseconds(1));
}

// The kernel charges unread descriptors to their sender, and past RLIMIT_NOFILE lets it send no more to
// anyone. So the request stays under way until its caller has read them or hung up.
void Session::stay_until_read(std::chrono::milliseconds pause) {
  int unread = 0;
  if (ioctl(socket_.native_handle(), SIOCOUTQ, &unread) != 0 || unread == 0) return;
  deadline_.expires_after(pause);
  deadline_.async_wait([self = shared_from_this(), pause](const error_code&) {
    self->stay_until_read(std::min<std::chrono::milliseconds>(2 * pause, std::chrono::milliseconds(500)));
  });
}

}  // namespace allot::server
