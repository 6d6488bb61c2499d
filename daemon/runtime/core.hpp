// The engine on its own thread, over a real disk, clock and segment. Other threads reach it through a queue.
#pragma once

#include <atomic>
#include <boost/lockfree/queue.hpp>
#include <future>
#include <mutex>

#include "daemon/engine/engine.hpp"
#include "daemon/lending/lender.hpp"
#include "daemon/runtime/indexer.hpp"
#include "daemon/runtime/life_sign.hpp"
#include "daemon/runtime/segment_file.hpp"
#include "daemon/runtime/shortages.hpp"
#include "ledger/disk/file.hpp"

namespace allot::core {

class Core : private engine::Host {
 public:
  // It must not keep the engine, which is replaced with its segment. The engine's callbacks have all run by
  // then.
  using Task = std::function<void(engine::Engine&)>;

  // Recovers and starts. Throws, naming the cause.
  Core(const std::filesystem::path& data_dir, std::shared_ptr<const config::Config> config,
       std::function<void()> on_failure);
  ~Core() override;

  // From any thread. Tasks run in order.
  void post(Task task);
  // Runs `task` with a function that takes its result, and blocks until that is called. Throws after 30 s.
  template <class T>
  T call(std::function<void(engine::Engine&, std::function<void(T)>)> task);

  // From a task: why `reload` would refuse the config, if it would.
  std::optional<std::string> objection_to(const config::Config& config) const;
  // From a task. Applies all of the config or, with the reason, none of it.
  std::optional<std::string> reload(std::shared_ptr<const config::Config> config);
  // From a task: runs `setup` now, and again on each engine that replaces this one.
  void on_each_engine(Task setup);

  // From a task: moves to a new segment, which shuts out whoever may no longer attach.
  void renew_segment(std::string reason);

  // From any thread: its segment had to go and there is no room for another. Tasks wait until there is.
  [[nodiscard]] bool is_down() const { return down_; }
  // From any thread. Returns false, and does nothing, unless it is down.
  bool reload_if_down(std::shared_ptr<const config::Config> config);

  // From any thread. Until the fleet has a lender, its quotas are cut off; the domains' wait for theirs. A
  // lender must have stopped answering before the core is destroyed.
  void borrow_from(config::Scope scope, lending::Lender lender, lending::RaisePriority raise = nullptr);
  // From any thread: report this quota to its lender now.
  void nudge(std::string quota);

  // Two open files on the segment, for a client to map and to lock.
  std::array<shm::Descriptor, 2> open_segment();
  std::shared_ptr<const config::Config> config();
  [[nodiscard]] const ledger::Keys& keys() const { return keys_; }
  [[nodiscard]] const ledger::Tenants& tenants() const { return recorder_.ledger_state().tenants(); }
  [[nodiscard]] const Shortages& shortages() const { return shortages_; }  // in a task
  [[nodiscard]] ledger::Index& index() { return indexer_.index(); }
  [[nodiscard]] const std::string& ledger_dir() const { return ledger_dir_; }
  [[nodiscard]] const std::filesystem::path& segment_path() const { return segment_path_; }
  [[nodiscard]] std::string_view io_name() const { return disk_.disk->name(); }

  // Drains and syncs. Returns false if the engine had failed, or this does.
  bool stop();

 private:
  std::int64_t monotonic_ns() override;
  std::int64_t wall_ms() override;
  std::uint64_t random() override;
  std::uint64_t default_memory() override { return default_memory_; }
  bool session_lives(std::uint32_t session) override;
  void ask_lender(config::Scope scope, lending::Report report, std::uint64_t ticket) override;
  void raise_priority(const std::string& quota, lending::Priority priority) override;

  bool take_up_segment();
  std::unique_ptr<SegmentFile> make_segment_file();
  void fill_segment(std::unique_ptr<SegmentFile> file);
  void rebuild(const std::string& reason);
  [[nodiscard]] bool resizes(const config::Config& config) const;
  void start_engine(std::unique_ptr<SegmentFile> file, engine::Engine::Start start);
  void run();
  void run_tasks();
  void watch_disk();
  std::optional<std::string> reason_to_rebuild();
  void shut_down();

  const std::string label_;  // begins its log lines
  std::string ledger_dir_;
  log::File lock_;
  std::filesystem::path segment_path_;
  std::shared_ptr<const config::Config> config_;
  const std::uint64_t default_memory_;
  ledger::Keys keys_;
  log::OpenedDisk disk_;
  engine::Recorder recorder_;
  Indexer indexer_{ledger_dir_, keys_};
  engine::Tally tally_;
  Shortages shortages_;
  std::mutex mutex_;  // for other threads' use of `file_` and `config_`; the engine's round never takes it
  std::unique_ptr<SegmentFile> file_;
  std::unique_ptr<LifeSign> life_sign_;
  std::unique_ptr<engine::Engine> engine_;
  std::vector<Task> setups_;
  std::map<config::Scope, lending::Lender> lenders_;
  lending::RaisePriority raise_priority_;
  std::vector<std::pair<lending::Report, std::uint64_t>> early_reports_;  // with their tickets
  boost::lockfree::queue<Task*> tasks_{64};
  std::function<void()> on_failure_;
  engine::Every unlink_check_{10};
  std::uint64_t next_rebuild_ms_ = 0;
  log::Health health_ = log::Health::ok;
  std::optional<std::string> renewal_;  // why a new segment has been asked for
  std::mutex building_;                 // held while `config_` is used to build a segment
  std::atomic<bool> down_ = false;
  std::atomic<bool> stopping_ = false;
  bool failed_ = false;
  std::thread thread_;
};

template <class T>
T Core::call(std::function<void(engine::Engine&, std::function<void(T)>)> task) {
  if (down_) throw std::runtime_error("there is no room for a segment");
  const auto promise = std::make_shared<std::promise<T>>();
  std::future<T> future = promise->get_future();
  post([task = std::move(task), promise](engine::Engine& engine) {
    task(engine, [promise](T value) { promise->set_value(std::move(value)); });
  });
  if (future.wait_for(std::chrono::seconds(30)) != std::future_status::ready)
    throw std::runtime_error("the ledger is not being written");
  return future.get();
}

}  // namespace allot::core
