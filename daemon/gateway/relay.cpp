#include "daemon/gateway/relay.hpp"

#include <poll.h>
#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

namespace allot::gateway {
namespace {

constexpr std::size_t kMaxPending = 256;
// Longer than any of the library's own time limits.
constexpr std::chrono::seconds kPatience(45);

}  // namespace

Relay::Relay(std::string domain, std::filesystem::path socket)
    : domain_(std::move(domain)),
      socket_(std::move(socket)),
      program_(std::filesystem::read_symlink("/proc/self/exe").parent_path() / "allot") {}

Relay::~Relay() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    if (child_ != 0) kill(child_, SIGKILL);
  }
  child_started_.notify_one();
  if (listener_.joinable()) listener_.join();
}

void Relay::submit(orders::Order order, Done done) {
  try {
    const std::scoped_lock lock(mutex_);
    send(order, done);
  } catch (const std::exception&) {
    done({server::failure_for_current_exception()});
  }
}

void Relay::send(const orders::Order& order, const Done& done) {
  if (child_ == 0) start_child();
  const std::string message = to_packet(++next_ticket_, order);
  if (pending_.size() >= kMaxPending ||
      ::send(channel_.get(), message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
    throw server::Refused("busy", "too many requests are under way");
  const std::chrono::milliseconds wait(order.wait_ms);
  pending_.emplace(next_ticket_, Pending{done, Clock::now() + wait + kPatience});
}

void Relay::start_child() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make a socket");
  shm::Descriptor ours(ends[0]);
  const shm::Descriptor theirs(ends[1]);
  std::array<std::string, 6> words{program_, "relay", "--socket", socket_, "--domain", domain_};
  std::array<char*, 7> arguments{};
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, theirs.get(), STDIN_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    spdlog::error("cannot run {}, which serves quotas over HTTP: {}", program_.native(),
                  std::generic_category().message(error));
    throw server::Refused("unavailable", "the daemon cannot start its client; see its log");
  }
  child_ = child;
  channel_ = std::move(ours);
  if (!listener_.joinable()) listener_ = std::thread([this] { listen(); });
  child_started_.notify_one();
}

void Relay::listen() {
  pthread_setname_np(pthread_self(), "allotd-relay");
  for (;;) {
    {
      std::unique_lock lock(mutex_);
      child_started_.wait(lock, [this] { return stopping_ || child_ != 0; });
      if (child_ == 0) return;
    }
    while (take_answer()) {
    }
    end_child();
  }
}

bool Relay::take_answer() {
  std::array<char, 16'384> message;
  pollfd channel{.fd = channel_.get(), .events = POLLIN};
  std::pair<std::uint64_t, orders::Answer> answer;
  if (poll(&channel, 1, 1000) > 0) try {
      const ssize_t size = TEMP_FAILURE_RETRY(recv(channel.fd, message.data(), message.size(), 0));
      if (size <= 0) return false;
      answer = orders::answer_in({message.data(), static_cast<std::size_t>(size)});
    } catch (const orders::Json::exception&) {
      return false;
    }
  std::unique_lock lock(mutex_);
  const auto answered = pending_.extract(answer.first);
  const bool stuck = !pending_.empty() && pending_.begin()->second.deadline < Clock::now();
  lock.unlock();
  if (answered) answered.mapped().done(std::move(answer.second));
  return !stuck;
}

void Relay::end_child() {
  std::unique_lock lock(mutex_);
  const pid_t child = std::exchange(child_, 0);
  channel_ = shm::Descriptor();
  const std::map<std::uint64_t, Pending> unanswered = std::exchange(pending_, {});
  if (!stopping_)
    spdlog::warn("the HTTP client of {} has ended or is stuck; the next request starts another", domain_);
  lock.unlock();
  kill(child, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  for (const auto& [ticket, pending] : unanswered)
    pending.done({server::failure("unavailable", "the request may or may not have been carried out")});
}

}  // namespace allot::gateway
