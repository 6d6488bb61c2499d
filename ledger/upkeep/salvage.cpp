#include "ledger/upkeep/salvage.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ledger/log/cursor.hpp"
#include "ledger/log/survey.hpp"

namespace allot::log {
namespace {

class Salvager {
 public:
  Salvager(Disk& disk, const std::string& directory)
      : disk_(disk), directory_(directory), numbers_(list_files(disk, directory)) {}

  // A torn tail is not damage: recovery cuts it.
  std::optional<Corrupt> first_damage() {
    Cursor cursor(disk_, directory_);
    try {
      cursor.open_oldest();
      while (cursor.next()) {
      }
      survey_log(disk_, directory_);
      return std::nullopt;
    } catch (const Corrupt& damage) {
      return damage;
    }
  }

  // Works oldest first: later frames are what proves damage, so an interrupted run can be repeated.
  std::vector<DamagedFile> repair(const Corrupt& damage) {
    std::size_t kept_end = numbers_.size();
    while (kept_end > 0 && !scan(kept_end - 1).has_whole_checkpoint()) --kept_end;
    if (kept_end == 0) {
      throw Corrupt(damage.file(), damage.offset(), "no file has a sound beginning; restore a backup");
    }
    std::size_t kept_begin = kept_end - 1;
    while (kept_begin > 0 && leads_to_next(kept_begin - 1)) --kept_begin;

    for (std::size_t index = 0; index < kept_begin; ++index) {
      move_aside(index, "it is, or comes before, a break in the history");
    }
    cut_at_damage(kept_end - 1);
    for (std::size_t index = kept_end; index < numbers_.size(); ++index) {
      move_aside(index, "its header or checkpoint is damaged");
    }
    return set_aside_;
  }

 private:
  std::string path(std::size_t index) const { return file_path(directory_, numbers_[index]); }

  Scanner scan(std::size_t index) { return {File(disk_, path(index), Disk::Mode::read), numbers_[index]}; }

  static bool reads_to_the_end(Scanner& file) {
    while (file.next()) {
    }
    return file.offset() == file.size();
  }

  bool leads_to_next(std::size_t index) {
    Scanner file = scan(index);
    return file.has_header() && reads_to_the_end(file) && scan(index + 1).follows(file);
  }

  std::string unused_name(std::size_t index) {
    std::string name = path(index) + ".damaged";
    for (int copy = 2; exists(disk_, name); ++copy) {
      name = fmt::format("{}.damaged-{}", path(index), copy);
    }
    return name;
  }

  void move_aside(std::size_t index, const std::string& reason) {
    set_aside_.push_back({path(index), unused_name(index), 0, scan(index).size(), reason});
    check_io(disk_.rename(path(index), set_aside_.back().kept_as), "rename", path(index));
    sync_directory(disk_, directory_);
  }

  void cut_at_damage(std::size_t index) {
    Scanner sound = scan(index);
    if (reads_to_the_end(sound)) return;
    set_aside_.push_back(
        {path(index), unused_name(index), sound.offset(), sound.size() - sound.offset(), sound.problem()});
    copy_file(disk_, File(disk_, path(index), Disk::Mode::read), set_aside_.back().kept_as);
    sync_directory(disk_, directory_);
    File file = open_uncompressed(disk_, path(index));
    file.truncate(sound.offset());
    file.sync();
  }

  Disk& disk_;
  const std::string& directory_;
  std::vector<std::uint64_t> numbers_;
  std::vector<DamagedFile> set_aside_;
};

}  // namespace

SalvageReport salvage(const std::string& directory, Disk& disk) {
  SalvageReport report;
  Salvager salvager(disk, directory);
  if (const auto damage = salvager.first_damage()) report.set_aside = salvager.repair(*damage);
  Cursor oldest(disk, directory);
  oldest.open_oldest();
  report.begin = oldest.file().header().first_position;
  report.end = survey_log(disk, directory).state.content_end;
  return report;
}

}  // namespace allot::log
