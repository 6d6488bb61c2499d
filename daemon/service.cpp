#include "service.hpp"

#include <spdlog/spdlog.h>

#include "daemon/control/metering_module.hpp"
#include "daemon/control/reconciliation.hpp"
#include "daemon/control/routes.hpp"
#include "daemon/fleet/module.hpp"
#include "daemon/http/server.hpp"
#include "daemon/monitor/module.hpp"
#include "ledger/log/prune.hpp"
#include "ledger/text/printable.hpp"
#include "shm/rendezvous.hpp"

namespace allot::server {
namespace {

void attach(core::Core& core, const Json& request, const Peer& peer, const Reply& reply) {
  if (const std::uint64_t layout = whole_number(request, "layout"); layout != shm::kLayoutVersion) {
    throw Refused(
        "invalid",
        fmt::format(
            "this client was built for layout version {}, and the daemon's segment has layout version {}",
            layout, shm::kLayoutVersion));
  }
  std::vector<shm::Descriptor> files;
  for (shm::Descriptor& file : core.open_segment()) {
    if (!file) throw Refused("unavailable", "the daemon is out of descriptors");
    files.push_back(std::move(file));
  }
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  reply({{"status", "ok"}, {"monotonic_ns", now.count()}, {"pid", peer.pid}}, std::move(files));
}

using SharedConfig = std::shared_ptr<const config::Config>;

std::optional<std::string> reload_core(core::Core& core, const SharedConfig& config) {
  return core.call<std::optional<std::string>>([&core, config](engine::Engine& engine, const auto& done) {
    engine.after_effect([done, refused = core.reload(config)] { done(refused); });
  });
}

void follow_or_go_back(core::Core& core, MeteringModule& metering, const SharedConfig& config,
                       const SharedConfig& before) {
  try {
    metering.follow(*config);
  } catch (const std::exception& error) {
    reload_core(core, before);
    throw config::Error("metering", error.what());
  }
}

Role role_in(const config::Config& config, const Peer& peer) {
  const Role role = role_of(peer, config.access);
  return role == Role::stranger && config.principals.of_peer(peer.uid, peer.groups) ? Role::producer : role;
}

Json reload(core::Core& core, MeteringModule& metering, const std::filesystem::path& path) {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  std::optional<std::string> problem;
  try {
    const auto config = std::make_shared<const config::Config>(config::load(path));
    const auto before = core.config();
    problem = reload_core(core, config);
    if (!problem) follow_or_go_back(core, metering, config, before);
  } catch (const config::Error& error) {
    problem = error.what();
  }
  if (!problem) {
    spdlog::info("reloaded {}", path.native());
    return {{"status", "ok"}};
  }
  spdlog::error("keeping the old config: {}", text::printable(*problem));
  return failure("invalid", *problem);
}

void apply_retention(core::Core& core) {
  const config::LedgerSettings settings = core.config()->ledger;
  if (!settings.keep_for && !settings.keep_bytes) return;
  using Bounds = std::pair<std::uint64_t, log::Position>;
  const auto [now_ms, keep_from] = core.call<Bounds>([](engine::Engine& engine, const auto& done) {
    const std::uint64_t pin = engine.context.books.cursor(kRetentionPin);
    done({engine.context.now.ms, pin == 0 ? UINT64_MAX : pin});
  });
  const log::Retention retention{settings.keep_for, settings.keep_bytes, settings.archive.value_or(""),
                                 keep_from};
  for (const std::string& file :
       log::prune(core.ledger_dir(), retention, static_cast<std::int64_t>(now_ms)).files) {
    spdlog::info("{} {}", settings.archive ? "archived" : "removed", file);
  }
}

void link_segment(const std::filesystem::path& socket, const std::filesystem::path& segment) {
  const std::filesystem::path link = shm::segment_link(socket);
  if (std::filesystem::is_symlink(link)) std::filesystem::remove(link);
  std::filesystem::create_symlink(segment, link);
}

}  // namespace

bool serve(const Places& places, config::Config config) {
  std::optional<core::Core> running;
  // Declared after the core, the server would go first, while the core's tasks still hold its replies.
  Server server([&running](const Peer& peer) { return role_in(*running->config(), peer); });
  const std::unique_ptr<std::optional<core::Core>, void (*)(std::optional<core::Core>*)> end_core_first(
      &running, [](std::optional<core::Core>* core) { core->reset(); });
  core::Core& core =
      running.emplace(places.data_dir, std::make_shared<const config::Config>(std::move(config)),
                      [&server] { server.stop(); });

  std::optional<MeteringModule> metering(std::in_place, server, core, places.data_dir);

  server.route("attach", Role::user, [&core](const Json& request, const Peer& peer, const Reply& reply) {
    attach(core, request, peer, reply);
  });
  std::optional<Reconciliation> reconciliation(std::in_place, server, core, places.config);
  const auto start_reload = [&](const Reply& reply) {
    server.answer_from_worker(reply, [&] {
      Json answer = reload(core, *metering, places.config);
      reconciliation->follow_config();
      return answer;
    });
  };
  server.route("reload", Role::admin,
               [&](const Json&, const Peer&, const Reply& reply) { start_reload(reply); });
  server.on_hangup([&] { start_reload(Reply([](const Json&, const std::vector<shm::Descriptor>&) {})); });
  const Sites sites{{"", places.data_dir, core, *metering}};
  std::optional<fleet::Module> fleet(std::in_place, server, sites);
  std::optional<http::Server> http;
  const auto more_status = [&] {
    Json members = reconciliation->health();
    members.update(metering->status());
    members.update(fleet->status());
    return members;
  };
  std::optional<monitor::Module> monitor(std::in_place, server, sites, more_status);
  if (const std::optional<config::HttpSettings> settings = core.config()->http) {
    http::Router router(
        [&core](std::string_view token) { return core.config()->principals.with_token(token); },
        [&metering](const http::Request& request) { metering->note_refusal(request); });
    metering->add_http_routes(router);
    fleet->add_http_routes(router);
    monitor->add_http_routes(router);
    spdlog::info("serving {}", http.emplace(*settings, std::move(router)).url());
  }
  add_report_routes(server, core, [&] {
    Json members = more_status();
    if (http) members["http"] = http->url();
    return members;
  });
  add_change_routes(server, core);
  add_fate_route(server, core);
  server.repeat(std::chrono::seconds(1), [&core] { apply_retention(core); });

  server.listen(places.socket);
  link_segment(places.socket, core.segment_path());
  spdlog::info("ready on {}; the ledger in {} is written with {}", places.socket.native(), core.ledger_dir(),
               core.io_name());
  monitor->on_ready();
  server.run();
  http.reset();
  monitor.reset();
  fleet.reset();
  reconciliation.reset();
  metering.reset();  // its threads call the core
  const bool sound = core.stop();
  if (!std::filesystem::exists(core.segment_path()))
    std::filesystem::remove(shm::segment_link(places.socket));
  spdlog::info("stopped");
  return sound;
}

}  // namespace allot::server
