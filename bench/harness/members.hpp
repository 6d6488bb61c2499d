#pragma once

#include <array>

#include "bench/harness/process.hpp"

namespace allot::harness {

// A loopback address that no other test is likely to have, so that nobody takes a port while its server is
// down.
const std::string& own_address();
int free_port();

struct MemberOptions {
  // Elects quickly and does not sync, which is safe while only processes are killed.
  bool hasty = true;
  std::string client_address = own_address();
  Words flags;
  Words client_flags;  // for etcdctl; with any, the members speak TLS
};

// A real etcd cluster of three members, of whichever release is first on PATH.
class Members {
 public:
  static constexpr std::size_t kCount = 3;

  // Returns once it has a leader.
  explicit Members(MemberOptions options = {});

  void start(std::size_t member);
  void kill(std::size_t member) { processes_.at(member).reset(); }
  void kill_all();
  void start_all();
  // These two need the members down. A restored cluster is a new one, with the snapshot's keys.
  void wipe() const;
  void restore(const Path& snapshot, const Words& flags = {}) const;
  // Whether `snapshot restore` has --bump-revision, which came with etcd 3.4.27 and 3.5.10.
  static bool can_bump_revision();

  std::size_t leader() const;
  [[nodiscard]] int port(std::size_t member) const { return client_ports_.at(member); }
  [[nodiscard]] Words endpoints() const;
  // etcdctl, on every member or on one.
  Finished control(const Words& arguments, std::optional<std::size_t> member = std::nullopt,
                   std::string_view input = {}) const;

 private:
  [[nodiscard]] Words identity(std::size_t member) const;

  const MemberOptions options_;
  TempDir folder_;
  std::array<int, kCount> client_ports_{};
  std::array<int, kCount> peer_ports_{};
  std::array<std::optional<Process>, kCount> processes_;
};

// A [fleet] section, to which more keys can be appended.
std::string fleet_section(const std::string& host, const Words& endpoints, const std::string& prefix);
// What follows that for a billing host at `url`, whose token is "secret". This host listens at `port`.
std::string billing_section(const std::string& billing_host, const std::string& url,
                            const std::string& token_file, int port,
                            std::string_view sources = "'*', 'allot:fleet'");

}  // namespace allot::harness
