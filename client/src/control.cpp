#include "client/src/control.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <allot/status.hpp>
#include <cstring>
#include <system_error>

#include "shm/layout/rendezvous.hpp"

namespace allot::control {
namespace {

[[noreturn]] void fail(const std::string& path, const std::string& what, int error = errno) {
  const std::string cause = error == EAGAIN ? "timed out" : std::generic_category().message(error);
  throw Error(error == EACCES ? Status::forbidden : Status::unavailable, what + " " + path + ": " + cause);
}

shm::Descriptor dial(const std::string& path, std::chrono::milliseconds timeout) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path)
    throw Error(Status::invalid, "the socket's path is longer than 107 bytes: " + path);
  path.copy(address.sun_path, path.size());
  shm::Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket) fail(path, "cannot make a socket for");
  const std::int64_t ms = std::max<std::int64_t>(timeout.count(), 1);
  const timeval limit{.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  if (TEMP_FAILURE_RETRY(
          connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address)) != 0) {
    fail(path, "cannot reach allotd at");
  }
  // Anyone could have made the default folder under /tmp.
  ucred peer{};
  socklen_t size = sizeof peer;
  if (path == shm::own_socket() && path != shm::kSystemSocket &&
      getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid != geteuid()) {
    throw Error(Status::forbidden, path + " belongs to another user");
  }
  return socket;
}

// Returns false at the end of the stream.
bool receive(const shm::Descriptor& socket, const std::string& path, std::string& line,
             std::vector<shm::Descriptor>& files) {
  std::array<char, 16'384> bytes;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> rights;
  iovec into{bytes.data(), bytes.size()};
  msghdr message{
      .msg_iov = &into, .msg_iovlen = 1, .msg_control = rights.data(), .msg_controllen = rights.size()};
  const ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket.get(), &message, MSG_CMSG_CLOEXEC));
  if (count < 0) fail(path, "no answer from allotd at");
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
      files.emplace_back(fd);
    }
  }
  line.append(bytes.data(), count);
  return count > 0;
}

}  // namespace

std::string socket_path(const std::string& socket) {
  if (!socket.empty()) return socket;
  if (const char* const named = std::getenv("ALLOT_SOCKET"); named != nullptr && *named != '\0') return named;
  const std::string own = shm::own_socket();
  return access(own.c_str(), F_OK) == 0 || access(shm::kSystemSocket, F_OK) != 0 ? own : shm::kSystemSocket;
}

std::string domain_name(const std::string& domain) {
  const char* const named = std::getenv("ALLOT_DOMAIN");
  return domain.empty() && named != nullptr ? named : domain;
}

nlohmann::json call(const std::string& socket, const nlohmann::json& request,
                    std::chrono::milliseconds timeout, std::vector<shm::Descriptor>* files) {
  std::string text;
  try {
    text = request.dump() + '\n';
    if (const std::string domain = domain_name(""); !domain.empty() && !request.contains("domain"))
      text.insert(1, R"("domain":)" + nlohmann::json(domain).dump() + ',');
  } catch (const nlohmann::json::type_error&) {
    throw Error(Status::invalid, "the request has text that is not UTF-8");
  }
  const std::string path = socket_path(socket);
  const shm::Descriptor connection = dial(path, timeout);
  for (std::string_view left = text; !left.empty();) {
    const ssize_t sent = TEMP_FAILURE_RETRY(send(connection.get(), left.data(), left.size(), MSG_NOSIGNAL));
    if (sent < 0 && errno == EPIPE) break;  // it has refused, and its answer says why
    if (sent < 0) fail(path, "cannot write to allotd at");
    left.remove_prefix(sent);
  }
  std::string line;
  std::vector<shm::Descriptor> unwanted;
  while (!line.ends_with('\n')) {
    if (!receive(connection, path, line, files != nullptr ? *files : unwanted))
      fail(path, "no answer from allotd at", ECONNRESET);
  }
  nlohmann::json reply = nlohmann::json::parse(line, nullptr, false);
  if (!reply.contains("status") || !reply["status"].is_string()) fail(path, "a strange answer from", EPROTO);
  return reply;
}

}  // namespace allot::control
