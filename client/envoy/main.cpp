#include "client/envoy/config.hpp"
#include "client/envoy/daemon_link.hpp"
#include "client/envoy/limiter.hpp"
#include "client/envoy/server.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <csignal>
#include <cstdio>

namespace allot::envoy {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;

// Not fmt::print, which throws if nobody reads the log any more.
void log_line(const std::string& line) { std::fprintf(stderr, "allot-envoy: %s\n", line.c_str()); }

// Before any thread starts, so that they all inherit the mask.
sigset_t block_stop_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

bool is_local(std::string_view address) {
  return address.starts_with("127.") || address.starts_with("[::1]:") || address.starts_with("localhost:") ||
         address.starts_with("unix:");
}

void serve(const ServiceConfig& config, const std::string& socket) {
  constexpr timespec kBetweenChecks{.tv_nsec = 100'000'000};
  const sigset_t stop = block_stop_signals();
  DaemonLink link(socket);
  std::optional<std::string> problem = link.check();
  Server server(config.listen, config.threads, [&] { return Limiter(config, link); });
  server.set_healthy(!problem);
  log_line("listening on " + server.address());
  if (!is_local(config.listen))
    log_line("whoever can reach that address can spend the quotas; let only Envoy");
  if (problem) log_line("not serving: " + *problem);

  while (sigtimedwait(&stop, nullptr, &kBetweenChecks) < 0) {
    std::optional<std::string> latest = link.check();
    if (latest == problem) continue;
    problem = std::move(latest);
    server.set_healthy(!problem);
    log_line(problem ? "not serving: " + *problem : "serving: allotd is up");
  }
}

int run(int argc, char** argv) {
  std::string path = "/etc/allot/envoy.toml";
  std::string socket;
  bool check = false;
  CLI::App app("Answers Envoy's rate limit calls from the quotas of this host's allotd.", "allot-envoy");
  app.add_option("--config", path, "The config")->type_name("FILE")->capture_default_str();
  app.add_option("--socket", socket, "The daemon's socket; by default $ALLOT_SOCKET, or the daemon's default")
      ->type_name("PATH");
  app.add_flag("--check", check, "Check the config, and do nothing else");
  app.set_version_flag("--version", ALLOT_VERSION);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  const ServiceConfig config = load_config(path);
  if (check) {
    fmt::print("{}: ok\n", path);
  } else {
    serve(config, socket);
  }
  return 0;
}

}  // namespace
}  // namespace allot::envoy

int main(int argc, char** argv) try {
  return allot::envoy::run(argc, argv);
} catch (const allot::envoy::BadConfig& error) {
  allot::envoy::log_line(error.what());
  return allot::envoy::kBadUsage;
} catch (const std::exception& error) {
  allot::envoy::log_line(error.what());
  return allot::envoy::kFailed;
}
