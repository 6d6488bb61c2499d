#include "daemon/fleet/plan_copy.hpp"

#include <absl/strings/escaping.h>
#include <spdlog/spdlog.h>

#include "daemon/clock/wall_clock.hpp"
#include "daemon/etcd/files.hpp"
#include "daemon/fleet/records.hpp"

namespace allot::fleet {
namespace {

struct CopyFile {
  const char* path;
  std::string_view purpose;
};
constexpr CopyFile kPlansCopy{"fleet/plans.json", "fleet plans"};
constexpr CopyFile kPricesCopy{"prices.json", "price list"};

template <class Record>
Record read_copy(const CopyFile& file, const config::Config& config, const std::filesystem::path& data_dir) {
  constexpr std::size_t kMostCopyBytes = 1 << 30;
  const std::optional<std::string> stored = read_if_present(data_dir / file.path, kMostCopyBytes);
  if (!stored) return {};
  const auto sealed = decode_if_readable<SealedRecord>(*stored);
  const ledger::Keys keys =
      sealed ? crypto::Keyring::load(data_dir / "ledger", config.key_file, crypto::Keyring::Use::read)
             : nullptr;
  try {
    if (!sealed) return decode<Record>(*stored, "it");
    std::string bytes;
    if (!keys) throw crypto::KeyError("it is encrypted, and the ledger has no keyring");
    if (!absl::Base64Unescape(sealed->sealed, &bytes)) throw crypto::KeyError("it is not base64");
    return decode<Record>(keys->open(bytes, file.purpose), "it");
  } catch (const std::runtime_error& error) {
    throw Unreadable(fmt::format("{}: {}", (data_dir / file.path).native(), error.what()));
  }
}

void write_copy(const CopyFile& file, const std::string& plain, const std::filesystem::path& data_dir,
                const ledger::Keys& keys) {
  replace_file(data_dir / file.path,
               keys ? encode(SealedRecord{absl::Base64Escape(keys->seal(plain, file.purpose))}) : plain);
}

}  // namespace

config::Config with_last_known_terms(config::Config config, const std::filesystem::path& data_dir) {
  config::FleetPlans plans;
  if (config.fleet) try {
      const auto copy = read_copy<PlanCopyRecord>(kPlansCopy, config, data_dir);
      for (const auto& [name, record] : copy.plans) plans[name] = record.plan;
    } catch (const Unreadable& error) {
      throw Unreadable(
          fmt::format("{}; restore the file, or remove it to take the plans from etcd again", error.what()));
    }
  config::PriceList prices;
  try {
    prices = read_copy<PricesRecord>(kPricesCopy, config, data_dir).list;
  } catch (const std::runtime_error& error) {
    spdlog::warn("{}; the prices count as changed", error.what());
  }
  prices = config::next_price_list(config, prices, wall_clock::now_ms());
  return config::with_terms(std::move(config), plans, prices);
}

void save_plans(const config::FleetPlans& plans, const std::filesystem::path& data_dir,
                const ledger::Keys& keys) {
  PlanCopyRecord copy;
  for (const auto& [name, plan] : plans) {
    if (plan.sequence != 0) copy.plans[name] = {plan};
  }
  write_copy(kPlansCopy, encode(copy), data_dir, keys);
}

void save_prices(const domains::Hosting& hosting) try {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  const std::shared_ptr<const config::Config> config = hosting.config();
  const server::HostedDomain& host = hosting.hosted_domains().front();
  if (config->price_list.changes.last_ms != 0)
    write_copy(kPricesCopy, encode(PricesRecord{config->price_list}), host.data_dir, host.core.keys());
} catch (const std::system_error& error) {
  spdlog::warn("{}", error.what());
}

}  // namespace allot::fleet
