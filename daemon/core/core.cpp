#include "daemon/core/core.hpp"

#include <spdlog/spdlog.h>
#include <sys/prctl.h>

#include <random>

#include "daemon/engine/segment_plan.hpp"
#include "shm/signals.hpp"

namespace allot::core {
namespace {

using Start = engine::Engine::Start;

log::OpenedDisk open_ledger_disk(config::LedgerIo io) {
  log::OpenedDisk disk = log::open_disk(io == config::LedgerIo::automatic  ? log::IoChoice::automatic
                                        : io == config::LedgerIo::io_uring ? log::IoChoice::uring
                                                                           : log::IoChoice::pwrite);
  if (!disk.fallback_reason.empty())
    spdlog::warn("io_uring is not available ({}); the ledger is written with pwrite", disk.fallback_reason);
  return disk;
}

}  // namespace

Core::Core(const std::filesystem::path& data_dir, std::shared_ptr<const config::Config> config,
           std::function<void()> on_failure)
    : ledger_dir_(data_dir / "ledger"),
      lock_(log::lock_directory(ledger_dir_)),
      segment_path_(SegmentFile::path_for(config->segment.directory, data_dir)),
      config_(std::move(config)),
      keys_(crypto::Keyring::load(ledger_dir_, config_->key_file, crypto::Keyring::Use::write)),
      disk_(open_ledger_disk(config_->ledger.io)),
      recorder_(*disk_.disk, ledger_dir_, {.time_ms = Core::wall_ms()}, keys_),
      on_failure_(std::move(on_failure)) {
  if (const std::optional<log::TornTail>& torn = recorder_.torn_tail()) {
    spdlog::warn("cut a torn tail of {} bytes from {} at offset {}", torn->bytes, torn->file, torn->offset);
  }
  if (!take_up_segment()) build_segment();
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
  start_engine(std::move(left), Start::kept_segment);
  if (file_->segment().header->retired.load() == 0 &&
      engine::geometry_for(*config_, recorder_.books()) == file_->segment().identity.geometry) {
    return true;
  }
  engine_->retire();
  return false;
} catch (const shm::BadSegment& bad) {
  spdlog::warn("{}: {}; rebuilding it from the ledger", segment_path_.native(), bad.what());
  return false;
}

void Core::build_segment() {
  const shm::Identity identity = engine::new_identity(*config_, recorder_.books(), *this);
  engine_.reset();
  if (file_) SegmentFile::shrink(file_->file(), identity.geometry);
  SegmentFile::discard(segment_path_, identity.geometry);
  std::unique_ptr<SegmentFile> fresh = SegmentFile::create(segment_path_, identity);
  try {
    start_engine(std::move(fresh), Start::new_segment);
  } catch (...) {
    std::filesystem::remove(segment_path_);
    throw;
  }
}

void Core::start_engine(std::unique_ptr<SegmentFile> file, Start start) {
  engine::Host& host = *this;
  engine_ = std::make_unique<engine::Engine>(file->segment(), start, recorder_, host, tally_, config_);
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
      if (const std::optional<std::string> reason = reason_to_rebuild()) {
        spdlog::warn("moving to a new segment: {}", *reason);
        engine_->retire();
        build_segment();
        ++tally_.rebuilds;
      } else if (nap.count() > 0 && tasks_.empty()) {
        shm::await_doorbell(header, doorbell, nap);
      }
    }
    shut_down();
  } catch (const std::exception& error) {
    spdlog::critical("{}", error.what());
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
    spdlog::info("the ledger has room again");
  } else {
    spdlog::error("refusing reserves until the ledger has room: {}", writer.health_message());
  }
}

std::optional<std::string> Core::reason_to_rebuild() {
  constexpr std::uint64_t kBetweenRebuildsMs = 250;
  const engine::Context& context = engine_->context;
  if (health_ != log::Health::ok || context.now.ms < next_rebuild_ms_ ||
      !(resize_ || unlink_check_.due(context.now)))
    return std::nullopt;
  life_sign_->renew();
  std::optional<std::string> reason;
  if (std::exchange(resize_, false)) reason = "its size has changed in the config";
  if (shm::is_unlinked(file_->file())) reason = "its file was removed";
  if (!context.damage.empty()) reason = "it is damaged: " + context.damage;
  if (reason) next_rebuild_ms_ = context.now.ms + kBetweenRebuildsMs;
  return reason;
}

// With nobody attached the segment goes, so that a stopped daemon leaves no memory behind.
void Core::shut_down() {
  if (shm::any_session_is_locked(file_->file()) && !shm::is_unlinked(file_->file())) return engine_->pause();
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
  shm::ring_doorbell(*file_->segment().header);
}

std::optional<std::string> Core::reload(std::shared_ptr<const config::Config> config) {
  if (config->ledger.io != config_->ledger.io) return "`io` in [ledger] changes only at a restart";
  if (config->http != config_->http) return "[http] changes only at a restart";
  if (config->fleet != config_->fleet) return "[fleet] changes only at a restart";
  if (config->key_file != config_->key_file) return "[encryption] changes only at a restart";
  if (config->segment.directory != config_->segment.directory)
    return "`directory` in [segment] changes only at a restart";
  const shm::Geometry geometry = engine::geometry_for(*config, recorder_.books());
  const bool resize =
      (config->segment != config_->segment || config->keys.capacity != config_->keys.capacity) &&
      geometry != file_->segment().identity.geometry;
  if (auto problem = resize ? file_->lack_of_room(geometry) : std::nullopt) return problem;
  if (auto problem = engine_->reload(config)) return problem;
  resize_ |= resize;
  if (resize) next_rebuild_ms_ = 0;
  const std::scoped_lock lock(mutex_);
  config_ = std::move(config);
  return std::nullopt;
}

void Core::on_each_engine(Task setup) {
  setup(*engine_);
  setups_.push_back(std::move(setup));
}

void Core::borrow_from(config::Scope scope, std::shared_ptr<lending::Lender> lender) {
  post([this, scope, lender = std::move(lender)](engine::Engine& engine) {
    lenders_[scope] = lender;
    engine.loans.nudge_all();
  });
}

void Core::nudge(std::string quota) {
  post([quota = std::move(quota)](engine::Engine& engine) { engine.loans.nudge(quota); });
}

void Core::ask_lender(config::Scope scope, lending::Report report, std::uint64_t ticket) {
  const auto answer = [this, ticket](std::optional<lending::Grant> grant) {
    post([ticket, grant = std::move(grant)](engine::Engine& engine) {
      engine.loans.on_answer(ticket, grant);
    });
  };
  const std::shared_ptr<lending::Lender>& lender = lenders_[scope];
  lender ? lender->ask(std::move(report), answer) : answer(std::nullopt);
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

std::int64_t Core::wall_ms() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

std::uint64_t Core::random() {
  std::random_device device;
  return std::uint64_t{device()} << 32 | device();
}

bool Core::session_lives(std::uint32_t session) { return shm::session_is_locked(file_->file(), session); }

}  // namespace allot::core
