#include "daemon/domains/hosting.hpp"

#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "daemon/clock/wall_clock.hpp"

namespace allot::domains {
namespace {

namespace fs = std::filesystem;
using Problem = std::optional<std::string>;

// Half of the time that Docker gives a container to stop.
constexpr std::chrono::seconds kLongestHandBack(5);

fs::path private_folder(const fs::path& path) {
  if (fs::create_directory(path)) fs::permissions(path, fs::perms::owner_all);
  return path;
}

std::string title_of(const std::string& domain) {
  return domain.empty() ? "the host" : "the domain " + domain;
}

void reload_core(core::Core& core, const std::shared_ptr<const config::Config>& config) {
  if (core.reload_if_down(config)) return;
  const auto problem = core.call<Problem>([&core, config](engine::Engine& engine, const auto& done) {
    engine.after_effect([done, refused = core.reload(config)] { done(refused); });
  });
  if (problem) throw config::ConfigError(title_of(config->domain), *problem);
}

std::future<void> start_handing_back(core::Core& core) {
  const auto promise = std::make_shared<std::promise<void>>();
  std::future<void> future = promise->get_future();
  core.post([done = [promise] { promise->set_value(); }](engine::Engine& engine) {
    // A lower allowance must be on disk before its lender hears of it.
    if (!engine.allowances.any() || engine.context.recorder.writer().health() != log::Health::ok)
      return done();
    engine.journals.after_drain([&engine, done] { engine.allowances.hand_back(done); });
  });
  return future;
}

// Whoever has mapped a segment keeps it, whatever the config says later.
bool may_have_lost_a_member(const config::Config& before, const config::Config& after) {
  const auto keeps = [](const auto& old_ids, const auto& new_ids) {
    return std::ranges::all_of(old_ids, [&](auto id) { return std::ranges::count(new_ids, id) != 0; });
  };
  const config::AccessSettings& access = before.access;
  if (!keeps(access.users, after.access.users) || !keeps(access.groups, after.access.groups) ||
      !keeps(access.admins, after.access.admins))
    return true;
  // To join a domain is to leave the host's own domain.
  return before.domain.empty() &&
         std::ranges::any_of(after.domains->all(), [&](const config::Domain& domain) {
           const config::Domain& was = *before.domains->named(domain.name);
           return !keeps(domain.users, was.users) || !keeps(domain.groups, was.groups);
         });
}

// With another plan of that name in the file, the next step is `allot fleet apply`, which needs this reload.
void check_plans_stay_usable(const config::Config& before, const config::Config& after) {
  for (const auto& [name, reason] : after.unusable_plans) {
    if (before.unusable_plans.contains(name) || after.file->plans.contains(name) ||
        after.fleet_plans.at(name).removed)
      continue;
    throw config::ConfigError("this host could no longer use the plan " + text::quote(name), reason);
  }
}

}  // namespace

Hosting::Hosting(server::SocketServer& server, const fs::path& data_dir, fs::path config_path,
                 config::Config config)
    : config_path_(std::move(config_path)),
      config_(std::make_shared<const config::Config>(std::move(config))) {
  const auto stop_server = [this, &server] {
    an_engine_failed_ = true;
    server.stop();
  };
  std::vector<fs::path> folders{data_dir};
  cores_.emplace_back(data_dir, config::config_of_domain(config_, ""), stop_server);
  for (const config::Domain& domain : config_->domains->all()) {
    folders.push_back(private_folder(private_folder(data_dir / "domains") / domain.name));
    cores_.emplace_back(folders.back(), config::config_of_domain(config_, domain.name), stop_server);
  }
  if (cores_.size() > 1) start_lending(server, data_dir / "domains");
  const core::Core::Task tell_pools = [pools = std::weak_ptr(pools_)](engine::Engine& engine) {
    if (const std::shared_ptr<Pools> open = pools.lock()) open->follow_overrides(engine.context.ledger_state);
  };
  for (std::size_t index = 0; index < cores_.size(); ++index) {
    core::Core& core = cores_[index];
    const std::string domain = core.config()->domain;
    server::Dispatcher& dispatcher = server.dispatcher(domain);
    hosted_domains_.push_back(
        {domain, folders[index], core, meterings_.emplace_back(dispatcher, core, folders[index]),
         [this] { return this->config(); }, domain.empty() ? tell_pools : [](engine::Engine&) {}});
    reconciliations_.emplace_back(dispatcher, core, config_path_);
    server::add_free_route(dispatcher, core);
  }
}

void Hosting::start_lending(server::SocketServer& server, const fs::path& domains_folder) {
  std::vector<core::Core*> cores(cores_.size());
  std::ranges::transform(cores_, cores.begin(), [](core::Core& core) { return &core; });
  const auto pools = std::make_shared<Pools>(cores, leftovers_of_the_departed(domains_folder, *config_));
  pools_ = {pools.get(), [pools](Pools*) { pools->close(); }};
  const auto follow_overrides = [pools](engine::Engine& engine) {
    pools->follow_overrides(engine.context.ledger_state);
  };
  cores_.front().post(follow_overrides);
  pools->resume();
  pools->offer_to_cores();
  server.host().repeat(std::chrono::milliseconds(50), [this, pools, follow_overrides] {
    if (!cores_.front().is_down()) cores_.front().post(follow_overrides);  // they expire
    pools->refresh_views();
  });
}

const server::HostedDomain& Hosting::hosted(std::string_view domain) const {
  return *std::ranges::find(hosted_domains_, domain, &server::HostedDomain::domain);
}

std::shared_ptr<const config::Config> Hosting::config() const {
  const std::scoped_lock lock(mutex_);
  return config_;
}

server::Json Hosting::status_of(const server::HostedDomain& hosted) {
  server::Json members = reconciliations_[&hosted - hosted_domains_.data()].health();
  members.update(hosted.metering.status());
  if (!hosted.domain.empty()) members["domain"] = hosted.domain;
  return members;
}

server::Json Hosting::pools_of(const server::HostedDomain& hosted) const {
  return pools_ ? pools_->shares_of(hosted.domain) : server::Json::object();
}

void Hosting::check(const config::Config& whole, const std::vector<SharedConfig>& parts) const {
  const auto runs = [&](const config::Domain& domain) {
    return config_->domains->named(domain.name) != nullptr;
  };
  if (whole.domains->all().size() != hosted_domains_.size() - 1 ||
      !std::ranges::all_of(whole.domains->all(), runs))
    throw config::ConfigError("[[domain]]", "a domain is added, removed or renamed only at a restart");
  for (std::size_t index = 0; index < hosted_domains_.size(); ++index) {
    core::Core& core = hosted_domains_[index].core;
    if (index != 0 && core.is_down()) continue;
    const auto problem = core.call<Problem>(
        [&core, part = parts[index]](engine::Engine&, const auto& done) { done(core.objection_to(*part)); });
    if (problem) throw config::ConfigError(title_of(hosted_domains_[index].domain), *problem);
  }
}

// After `check`, only a full disk or a race for the last records can make a domain refuse.
void Hosting::apply(const std::vector<SharedConfig>& parts) {
  std::vector<SharedConfig> before;
  try {
    for (const server::HostedDomain& hosted : hosted_domains_) {
      const SharedConfig& part = parts[before.size()];
      before.push_back(hosted.core.config());
      reload_core(hosted.core, part);
      hosted.metering.follow(*part);
    }
  } catch (const std::exception& error) {
    for (std::size_t index = 0; index < before.size(); ++index) {
      reload_core(hosted_domains_[index].core, before[index]);
      hosted_domains_[index].metering.follow(*before[index]);
    }
    throw config::ConfigError(config_path_.native(), error.what());
  }
}

server::Json Hosting::reload() try {
  const std::scoped_lock one_at_a_time(reloading_);
  config::Config loaded = config::load(config_path_);
  const config::PriceList prices = config::next_price_list(loaded, config_->price_list, wall_clock::now_ms());
  const auto whole = std::make_shared<const config::Config>(
      config::with_terms(std::move(loaded), config_->fleet_plans, prices));
  check_plans_stay_usable(*config_, *whole);
  put_in_force(whole);
  spdlog::info("reloaded {}", config_path_.native());
  return {{"status", "ok"}};
} catch (const config::ConfigError& error) {
  spdlog::error("keeping the old config: {}", text::printable(error.what()));
  return server::failure("invalid", error.what());
}

void Hosting::reload_with(const config::FleetPlans& plans, const config::PriceList& prices) {
  const std::scoped_lock one_at_a_time(reloading_);
  const bool are_newer = prices.changes.last_ms > config_->price_list.changes.last_ms;
  put_in_force(std::make_shared<const config::Config>(
      config::with_terms(*config_, plans, are_newer ? prices : config_->price_list)));
  spdlog::info("took up the fleet's plans and prices");
}

void Hosting::put_in_force(const SharedConfig& whole) {
  std::vector<SharedConfig> before;
  std::vector<SharedConfig> parts;
  for (const server::HostedDomain& hosted : hosted_domains_) {
    before.push_back(hosted.core.config());
    parts.push_back(config::config_of_domain(whole, hosted.domain));
  }
  check(*whole, parts);
  if (pools_) pools_->suspend();
  try {
    apply(parts);
  } catch (const std::exception&) {
    if (pools_) pools_->resume();
    throw;
  }
  {
    const std::scoped_lock lock(mutex_);
    config_ = whole;
  }
  for (std::size_t index = 0; index < hosted_domains_.size(); ++index) {
    reconciliations_[index].follow_config();
    if (!may_have_lost_a_member(*before[index], *parts[index])) continue;
    cores_[index].post(
        [&core = cores_[index]](engine::Engine&) { core.renew_segment("somebody may no longer use it"); });
  }
  if (pools_) pools_->resume();
}

void Hosting::hand_back_allowances() {
  if (an_engine_failed_) return;
  // Events that are still to be charged belong in the last report.
  for (const server::HostedDomain& hosted : hosted_domains_) {
    if (metering::Service* service = hosted.metering.started(); service != nullptr && !hosted.core.is_down())
      service->await_backlog();
  }
  std::vector<std::future<void>> under_way;
  for (core::Core& core : cores_) {
    if (!core.is_down()) under_way.push_back(start_handing_back(core));
  }
  const auto deadline = std::chrono::steady_clock::now() + kLongestHandBack;
  const auto ends_in_time = [&](const std::future<void>& each) {
    return each.wait_until(deadline) == std::future_status::ready;
  };
  if (!std::ranges::all_of(under_way, ends_in_time))
    spdlog::warn("not all unused allowances were given back in {} s; the rest stay booked",
                 kLongestHandBack.count());
}

bool Hosting::stop() {
  reconciliations_.clear();
  meterings_.clear();  // their threads call the cores
  if (pools_) pools_->close();
  bool sound = true;
  for (core::Core& core : cores_) sound &= core.stop();
  return sound;
}

}  // namespace allot::domains
