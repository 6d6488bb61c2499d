#include "daemon/runtime/core.hpp"

#include <spdlog/spdlog.h>
#include <sys/prctl.h>

#include <random>

#include "daemon/clock/wall_clock.hpp"
#include "daemon/engine/tables/segment_plan.hpp"
#include "daemon/runtime/memory_limit.hpp"
#include "shm/ops/signals.hpp"

namespace allot::core {
namespace {

using Start = engine::Engine::Start;

log::OpenedDisk open_ledger_disk(log::IoChoice io) {
  log::OpenedDisk disk = log::open_disk(io);
  if (!disk.fallback_reason.empty())
    spdlog::warn("io_uring is not available ({}); the ledger is written with pwrite", disk.fallback_reason);
  return disk;
}

}  // namespace

Core::Core(const std::filesystem::path& data_dir, std::shared_ptr<const config::Config> config,
           std::function<void()> on_failure)
    : label_(config->domain.empty() ? "" : "domain " + config->domain + ": "),
      ledger_dir_(data_dir / "ledger"),
      lock_(log::lock_directory(ledger_dir_)),
      segment_path_(SegmentFile::path_for(config->segment.directory, data_dir)),
      config_(std::move(config)),
      default_memory_(default_max_memory(config_->segment.directory)),
      keys_(crypto::Keyring::load(ledger_dir_, config_->key_file, crypto::Keyring::Use::write)),
      disk_(open_ledger_disk(config_->ledger.io)),
      recorder_(*disk_.disk, ledger_dir_, {.time_ms = Core::wall_ms()}, keys_),
      on_failure_(std::move(on_failure)) {
  if (const std::optional<log::TornTail>& torn = recorder_.torn_tail()) {
    spdlog::warn("cut a torn tail of {} bytes from {} at offset {}", torn->bytes, torn->file, torn->offset);
  }
  wall_clock::remember(absl::FromUnixMillis(static_cast<std::int64_t>(recorder_.time_ms()) +
                                            recorder_.ledger_state().wall_less_steady_ms()));
  if (!take_up_segment()) fill_segment(make_segment_file());
  thread_ = std::thread([this] { run(); });
}

Core::~Core() {
  stop();
  tasks_.consume_all([](const Task* task) { delete task; });
}

bool Core::take_up_segment() try {
  std::unique_ptr<SegmentFile> left = SegmentFile::open(segment_path_);
  if (!left) return false;
  if (!engine::continues_ledger(left->segment(), recorder_))
    throw shm::BadSegment("it does not continue this ledger");
  if (const std::optional<std::string> harm = left->harm()) throw shm::BadSegment(*harm);
  start_engine(std::move(left), Start::kept_segment);
  if (file_->segment().header->retired.load() == 0 &&
      engine::geometry_for(*config_, recorder_.ledger_state(), default_memory_) ==
          file_->segment().identity.geometry) {
    return true;
  }
  engine_->retire();
  return false;
} catch (const shm::BadSegment& bad) {
  spdlog::warn("{}: {}; rebuilding it from the ledger", segment_path_.native(), bad.what());
  return false;
}

std::unique_ptr<SegmentFile> Core::make_segment_file() {
  const shm::Identity identity = engine::new_identity(*config_, recorder_.ledger_state(), *this);
  engine_.reset();
  if (file_) {
    file_->restore_length();
    SegmentFile::shrink(file_->file(), identity.geometry);
  }
  SegmentFile::discard(segment_path_, identity.geometry);
  return SegmentFile::create(segment_path_, identity);
}

void Core::fill_segment(std::unique_ptr<SegmentFile> file) try {
  start_engine(std::move(file), Start::new_segment);
} catch (...) {
  std::filesystem::remove(segment_path_);
  throw;
}

// Whoever damaged the segment may have filled its file system too, and that must not stop the other domains.
void Core::rebuild(const std::string& reason) {
  spdlog::warn("{}moving to a new segment: {}", label_, reason);
  engine_->retire();
  for (; !stopping_ || !down_; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    const std::scoped_lock lock(building_);
    bool is_made = false;
    try {
      std::unique_ptr<SegmentFile> file = make_segment_file();
      is_made = true;
      fill_segment(std::move(file));
    } catch (const std::exception& error) {
      if (is_made && dynamic_cast<const engine::NoRoom*>(&error) == nullptr) throw;
      if (!down_.exchange(true)) spdlog::error("{}unavailable until there is room: {}", label_, error.what());
      continue;
    }
    ++tally_.rebuilds;
    if (down_.exchange(false)) spdlog::info("{}there is a segment again", label_);
    return;
  }
}

void Core::start_engine(std::unique_ptr<SegmentFile> file, Start start) {
  engine::Host& host = *this;
  engine_ = std::make_unique<engine::Engine>(file->segment(), *file, start, recorder_, host, tally_, config_);
  for (const Task& setup : setups_) setup(*engine_);
  file->segment().header->alive_until_ms.store(engine_->context.now.ms + shm::kLeaseMs);
  // The old sign goes last: until then its clients know that another segment is on its way.
  std::unique_ptr<LifeSign> old_sign =
      std::exchange(life_sign_, std::make_unique<LifeSign>(*file->segment().header));
  {
    const std::scoped_lock lock(mutex_);
    file_.swap(file);
  }
  old_sign.reset();
}

void Core::run() {
  pthread_setname_np(pthread_self(), "allotd-engine");
  prctl(PR_SET_TIMERSLACK, 5000);  // the default of 50 us is as long as a round
  try {
    while (!stopping_) {
      shm::Header& header = *file_->segment().header;
      const std::uint32_t doorbell = header.doorbell.load();
      run_tasks();
      const std::chrono::microseconds nap = engine_->round();
      watch_disk();
      shortages_.look(engine_->context, label_);
      if (const std::optional<std::string> reason = reason_to_rebuild()) {
        rebuild(*reason);
      } else if (nap.count() > 0 && tasks_.empty()) {
        engine_->awaits_disk() ? disk_.disk->await_any(nap) : shm::await_doorbell(header, doorbell, nap);
      }
    }
    if (engine_) shut_down();
  } catch (const std::exception& error) {
    spdlog::critical("{}{}", label_, error.what());
    failed_ = true;
  }
  life_sign_.reset();
  if (failed_) on_failure_();
}

void Core::run_tasks() {
  constexpr unsigned kTasksPerRound = 256;
  Task* task = nullptr;
  for (unsigned count = 0; count < kTasksPerRound && tasks_.pop(task); ++count) {
    const std::unique_ptr<Task> owned(task);
    engine_->context.read_clock();
    (*owned)(*engine_);
  }
}

void Core::watch_disk() {
  const log::Writer& writer = recorder_.writer();
  // After a failed fdatasync the kernel may have dropped the pages, so only a recovery can say what is on
  // disk.
  if (writer.health() == log::Health::failed)
    throw std::runtime_error("the ledger has failed: " + writer.health_message());
  if (std::exchange(health_, writer.health()) == health_) return;
  if (health_ == log::Health::ok) {
    spdlog::info("{}the ledger has room again", label_);
  } else {
    spdlog::error("{}refusing reserves until the ledger has room: {}", label_, writer.health_message());
  }
}

std::optional<std::string> Core::reason_to_rebuild() {
  constexpr std::uint64_t kBetweenRebuildsMs = 250;
  engine::Context& context = engine_->context;
  if (!renewal_ && !unlink_check_.due(context.now)) return std::nullopt;
  const bool removed = shm::is_unlinked(file_->file());
  if (const std::optional<std::string> harm = file_->harm()) context.report_damage(*harm);
  if (health_ != log::Health::ok || context.now.ms < next_rebuild_ms_) return std::nullopt;
  life_sign_->renew();
  std::optional<std::string> reason = std::exchange(renewal_, std::nullopt);
  if (removed) reason = "its file was removed";
  if (!context.damage.empty()) reason = "it is damaged: " + context.damage;
  if (reason) next_rebuild_ms_ = context.now.ms + kBetweenRebuildsMs;
  return reason;
}

// With nobody attached the segment goes, so that a stopped daemon leaves no memory behind.
void Core::shut_down() {
  if (const std::optional<std::string> harm = file_->harm()) engine_->context.report_damage(*harm);
  if (shm::any_session_is_locked(file_->file()) && !shm::is_unlinked(file_->file()) && !renewal_ &&
      engine_->context.damage.empty())
    return engine_->pause();
  engine_->retire();
  std::filesystem::remove(segment_path_);
}

bool Core::stop() {
  if (thread_.joinable()) {
    stopping_ = true;
    post([](engine::Engine&) {});
    thread_.join();
  }
  return !failed_;
}

void Core::post(Task task) {
  tasks_.push(new Task(std::move(task)));
  const std::scoped_lock lock(mutex_);
  // The first engine asks its lenders as it starts, before there is a doorbell.
  if (file_) shm::ring_doorbell(*file_->segment().header);
}

bool Core::resizes(const config::Config& config) const {
  const shm::Geometry wanted = engine::geometry_for(config, recorder_.ledger_state(), default_memory_);
  const shm::Geometry& present = file_->segment().identity.geometry;
  const bool sizes_change =
      config.segment != config_->segment || config.keys.capacity != config_->keys.capacity;
  return wanted.shard_plan != present.shard_plan || (sizes_change && wanted != present);
}

std::optional<std::string> Core::objection_to(const config::Config& config) const {
  if (config.ledger.io != config_->ledger.io) return "`io` in [ledger] changes only at a restart";
  if (config.http != config_->http) return "[http] changes only at a restart";
  if (config.fleet != config_->fleet) return "[fleet] changes only at a restart";
  if (config.key_file != config_->key_file) return "[encryption] changes only at a restart";
  if (config.segment.directory != config_->segment.directory)
    return "`directory` in [segment] changes only at a restart";
  const shm::Geometry geometry = engine::geometry_for(config, recorder_.ledger_state(), default_memory_);
  if (auto problem = resizes(config) ? file_->lack_of_room(geometry) : std::nullopt) return problem;
  if (auto problem = engine_->tenancy.objection_to(config)) return problem;
  return engine_->registry.lack_of_records(config);
}

std::optional<std::string> Core::reload(std::shared_ptr<const config::Config> config) {
  if (auto problem = objection_to(*config)) return problem;
  const bool resize = resizes(*config);
  if (auto problem = engine_->reload(config)) return problem;
  if (resize) renew_segment("its size or its shards have changed in the config");
  const std::scoped_lock lock(mutex_);
  config_ = std::move(config);
  return std::nullopt;
}

bool Core::reload_if_down(std::shared_ptr<const config::Config> config) {
  if (!down_) return false;
  const std::scoped_lock building(building_);
  const std::scoped_lock lock(mutex_);
  if (down_) config_ = std::move(config);
  return down_;
}

void Core::renew_segment(std::string reason) {
  renewal_ = std::move(reason);
  next_rebuild_ms_ = 0;
}

void Core::on_each_engine(Task setup) {
  setup(*engine_);
  setups_.push_back(std::move(setup));
}

void Core::borrow_from(config::Scope scope, lending::Lender lender, lending::RaisePriority raise) {
  post([this, scope, lender = std::move(lender), raise = std::move(raise)](engine::Engine& engine) {
    lenders_[scope] = lender;
    if (raise) raise_priority_ = raise;
    if (scope == config::Scope::domains) {
      for (auto& [report, ticket] : std::exchange(early_reports_, {}))
        ask_lender(scope, std::move(report), ticket);
    }
    engine.allowances.nudge_all();
  });
}

void Core::nudge(std::string quota) {
  post([quota = std::move(quota)](engine::Engine& engine) { engine.allowances.nudge(quota); });
}

void Core::ask_lender(config::Scope scope, lending::Report report, std::uint64_t ticket) {
  const auto answer = [this, ticket](const std::optional<lending::LenderGrant>& grant) {
    post([ticket, grant](engine::Engine& engine) { engine.allowances.on_answer(ticket, grant); });
  };
  const lending::Lender& lender = lenders_[scope];
  // That lender comes once every domain has recovered, which may take long enough to pass for an outage.
  if (!lender && scope == config::Scope::domains) {
    early_reports_.emplace_back(std::move(report), ticket);
    return;
  }
  lender ? lender(std::move(report), answer) : answer(std::nullopt);
}

void Core::raise_priority(const std::string& quota, lending::Priority priority) {
  if (raise_priority_) raise_priority_(quota, priority);
}

std::array<shm::Descriptor, 2> Core::open_segment() {
  const std::scoped_lock lock(mutex_);
  return {file_->reopen(), file_->reopen()};
}

std::shared_ptr<const config::Config> Core::config() {
  const std::scoped_lock lock(mutex_);
  return config_;
}

std::int64_t Core::monotonic_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::int64_t Core::wall_ms() { return wall_clock::now_ms(); }

std::uint64_t Core::random() {
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

bool Core::session_lives(std::uint32_t session) { return shm::session_is_locked(file_->file(), session); }

}  // namespace allot::core
