#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "daemon/monitor/logging.hpp"
#include "ledger/crypto/keyring.hpp"
#include "ledger/disk/frame.hpp"
#include "service.hpp"
#include "shm/layout/rendezvous.hpp"

namespace {

namespace fs = std::filesystem;
using allot::monitor::log_last_words;
using allot::monitor::LogFormat;

constexpr int kRefused = 1;
constexpr int kBadUsage = 2;
constexpr int kFailed = 3;

fs::path user_folder(const char* variable, const char* under_home) {
  if (const char* const named = std::getenv(variable); named != nullptr && *named != '\0') return named;
  const char* const home = std::getenv("HOME");
  return fs::path(home != nullptr ? home : ".") / under_home;
}

allot::server::Places default_places() {
  if (geteuid() == 0) return {"/etc/allot/allot.toml", "/var/lib/allot", allot::shm::own_socket()};
  return {user_folder("XDG_CONFIG_HOME", ".config") / "allot/allot.toml",
          user_folder("XDG_STATE_HOME", ".local/state") / "allot", allot::shm::own_socket()};
}

void prepare_process(const allot::server::Places& places) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // a file size limit is then a full disk, and not death
  // Left to itself this threshold rises, and the parts of a checkpoint then stay resident for good.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  fs::create_directories(places.socket.parent_path());
  if (fs::create_directories(places.data_dir)) fs::permissions(places.data_dir, fs::perms::owner_all);
}

int run(int argc, char** argv) {
  allot::server::Places places = default_places();
  bool check = false;
  std::string log_format = "auto";
  std::string log_level = "info";
  const std::map<std::string, LogFormat> log_formats{{"auto", LogFormat::automatic},
                                                     {"text", LogFormat::text},
                                                     {"journal", LogFormat::journal},
                                                     {"json", LogFormat::json}};
  CLI::App app(
      "Allot's daemon: shares quotas with this host's processes, and keeps their ledger. SIGHUP reloads its "
      "config.",
      "allotd");
  const CLI::Option* config_given =
      app.add_option("--config", places.config, "The config")->type_name("FILE")->capture_default_str();
  app.add_option("--data-dir", places.data_dir, "Where the ledger is kept")
      ->type_name("DIR")
      ->capture_default_str();
  app.add_option("--socket", places.socket, "Where clients attach")
      ->type_name("PATH")
      ->envname("ALLOT_SOCKET")
      ->capture_default_str();
  app.add_option("--log-format", log_format, "auto is journal under systemd, and otherwise text")
      ->envname("ALLOT_LOG_FORMAT")
      ->check(CLI::IsMember(log_formats))
      ->capture_default_str();
  app.add_option("--log-level", log_level, "The least that is logged")
      ->envname("ALLOT_LOG_LEVEL")
      ->check(CLI::IsMember({"info", "warning", "error"}))
      ->capture_default_str();
  app.add_flag("--check", check, "Check the config, and do nothing else");
  app.set_version_flag("--version", ALLOT_VERSION);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  allot::monitor::start_logging(log_formats.at(log_format), log_level);

  const bool has_config = check || config_given->count() > 0 || fs::exists(places.config);
  allot::config::Config config = has_config ? allot::config::load(places.config) : allot::config::Config();
  if (check) {
    fmt::print("{}: ok, {} quotas and templates\n", places.config.native(), config.rules.all().size());
    return 0;
  }
  if (!has_config)
    spdlog::warn("{} does not exist, so there are no quotas; write it and run `allot reload`",
                 places.config.native());
  places = {fs::absolute(places.config), fs::absolute(places.data_dir),
            places.socket.has_parent_path() ? places.socket : "." / places.socket};
  prepare_process(places);
  return allot::server::serve(places, std::move(config)) ? 0 : kFailed;
}

}  // namespace

int main(int argc, char** argv) try {
  return run(argc, argv);
} catch (const allot::config::ConfigError& error) {
  log_last_words(error.what());
  return kBadUsage;
} catch (const allot::crypto::KeyError& error) {
  log_last_words(error.what());
  return kBadUsage;
} catch (const allot::log::Corrupt& error) {
  log_last_words(
      fmt::format("corrupt: {}\nRestore a backup, or see `allot ledger salvage --help`.", error.what()));
  return kRefused;
} catch (const std::exception& error) {
  log_last_words(error.what());
  return kRefused;
}
