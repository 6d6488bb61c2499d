// DIR/fleet/sums.db, in which a billing host keeps other hosts' pending sums. It is apart from the
// projection, which may be made again from the facts at any start. Each message is sealed by itself, so that
// the file outlasts a new key.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <filesystem>
#include <span>

#include "billing/store/database.hpp"
#include "billing/store/fact_log.hpp"

namespace allot::metering {

// Calls throw std::runtime_error, which names the file.
class SumsFile {
 public:
  // One host's sums of one tenant.
  struct Row {
    log::Position from;      // as in the message
    log::Position position;  // the facts before this have been taken off them
    std::string message;
  };
  using RowsByTenant = std::map<std::string, std::vector<Row>>;

  SumsFile(std::filesystem::path path, billing::Keys keys) : path_(std::move(path)), keys_(std::move(keys)) {}

  [[nodiscard]] bool exists() const { return std::filesystem::exists(path_); }
  // In the order of `from`. `take` returns the row's tenant. Makes the file if there is none.
  void load(const std::function<std::string(const Row&)>& take);
  // Returns once they are on disk.
  void replace(const RowsByTenant& tenants);

 private:
  billing::Database& db();

  const std::filesystem::path path_;
  const billing::Keys keys_;
  std::optional<billing::Database> db_;
  absl::flat_hash_map<std::string, std::int64_t> numbers_;  // stand for the tenants, whose names are sealed
  std::int64_t last_number_ = 0;
};

}  // namespace allot::metering
