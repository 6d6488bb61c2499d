#include "tests/system/library/support.hpp"

#include "shm/layout/hold_id.hpp"
#include "shm/layout/rendezvous.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <list>

namespace allot::harness {
namespace {

pid_t fork_to_run(const std::function<void()>& body) {
  std::fflush(nullptr);
  const pid_t pid = fork();
  if (pid < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (pid > 0) return pid;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

}  // namespace

Child::Child(const std::function<void()>& body) : pid_(fork_to_run(body)) {}

int Child::wait() {
  for (int status = 0; !code_ && waitpid(pid_, &status, 0) == pid_;) {
    if (!WIFSTOPPED(status)) code_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return code_.value_or(-1);
}

void Child::kill() {
  if (!code_) ::kill(pid_, SIGKILL);
  wait();
}

void at_once(int count, const Daemon& daemon, const std::function<void(const Client&, int)>& body) {
  const Common<pthread_barrier_t> start;
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&*start, &shared, count);
  std::list<Child> children;
  for (int index = 0; index < count; ++index) {
    children.emplace_back([&] {
      std::optional<Client> client;
      EXPECT_NO_THROW(client = connect_to(daemon));
      pthread_barrier_wait(&*start);
      body(client.value(), index);
    });
  }
  for (Child& child : children) EXPECT_EQ(child.wait(), 0);
}

std::string IdText::await() const {
  if (!eventually([this] { return is_set.load(); })) throw std::runtime_error("the child made no hold");
  return text.data();
}

Figures counted(const Client& client, std::string_view quota) {
  const Usage usage = client.query(client.quota(quota)).value();
  return {usage.committed, usage.reserved};
}

Figures booked(const Daemon& daemon, const std::string& quota) {
  const Json figures = daemon.verify().at("quotas").at(quota);
  return {figures.at("committed"), figures.at("reserved")};
}

testing::AssertionResult settles_at(const Daemon& daemon, const std::string& quota, Figures wanted) {
  const Client client = connect_to(daemon);
  const auto has_settled = [&] {
    return client.sync() && counted(client, quota) == wanted && booked(daemon, quota) == wanted;
  };
  if (eventually(has_settled, 20s)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << quota << " should have " << wanted << "; its counter has "
                                     << counted(client, quota) << " and the ledger " << booked(daemon, quota)
                                     << "\n"
                                     << daemon.log();
}

std::uint64_t status_of(const Daemon& daemon, const char* field) {
  return control::call(daemon.socket(), {{"op", "status"}}).at(field);
}

Path segment_file(const Daemon& daemon) {
  return std::filesystem::read_symlink(shm::segment_link(daemon.socket()));
}

shm::Mapping map_segment(const Daemon& daemon) {
  const shm::Descriptor file(open(segment_file(daemon).c_str(), O_RDWR | O_CLOEXEC));
  return {file, shm::read_identity(file)};
}

shm::Segment view_in_use(const shm::Mapping& mapping) {
  shm::Segment segment = mapping.segment();
  segment.resize(segment.published_extents());
  return segment;
}

void reuse_slot_of(const Daemon& daemon, const std::string& id, std::string_view quota) {
  const Client client = connect_to(daemon);
  const Quota handle = client.quota(quota);
  const std::uint32_t slot = shm::parse_hold_id(id).value().slot;
  while (shm::parse_hold_id(client.reserve(handle, 1).value().id())->slot != slot) {
  }
}

}  // namespace allot::harness
