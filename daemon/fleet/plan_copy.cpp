#include "daemon/fleet/plan_copy.hpp"

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include "daemon/etcd/files.hpp"
#include "daemon/fleet/records.hpp"

namespace allot::fleet {
namespace {

constexpr std::string_view kPlansPurpose = "fleet plans";

std::filesystem::path path_of_plans(const std::filesystem::path& data_dir) {
  return data_dir / "fleet" / "plans.json";
}

std::string unsealed(const SealedRecord& record, const ledger::Keys& keys) {
  std::string bytes;
  if (!keys) throw crypto::KeyError("it is encrypted, and the ledger has no keyring");
  if (!absl::Base64Unescape(record.sealed, &bytes)) throw crypto::KeyError("it is not base64");
  return keys->open(bytes, kPlansPurpose);
}

}  // namespace

config::Config with_last_known_plans(config::Config config, const std::filesystem::path& data_dir) {
  const std::filesystem::path path = path_of_plans(data_dir);
  const std::optional<std::string> stored = config.fleet ? read_if_present(path, SIZE_MAX) : std::nullopt;
  if (!stored) return config;
  const auto sealed = decode_if_readable<SealedRecord>(*stored);
  const ledger::Keys keys =
      sealed ? crypto::Keyring::load(data_dir / "ledger", config.key_file, crypto::Keyring::Use::read)
             : nullptr;
  config::FleetPlans plans;
  try {
    const auto copy = decode<PlanCopyRecord>(sealed ? unsealed(*sealed, keys) : *stored, "it");
    for (const auto& [name, record] : copy.plans) plans[name] = record.plan;
  } catch (const std::runtime_error& error) {
    throw Unreadable(fmt::format("{}: {}; restore the file, or remove it to take the plans from etcd again",
                                 path.native(), error.what()));
  }
  return config::with_fleet_plans(std::move(config), plans);
}

void save_plans(const config::FleetPlans& plans, const std::filesystem::path& data_dir,
                const ledger::Keys& keys) {
  PlanCopyRecord copy;
  for (const auto& [name, plan] : plans) {
    if (plan.sequence != 0) copy.plans[name] = {plan};
  }
  const std::string plain = encode(copy);
  replace_file(path_of_plans(data_dir),
               keys ? encode(SealedRecord{absl::Base64Escape(keys->seal(plain, kPlansPurpose))}) : plain);
}

}  // namespace allot::fleet
