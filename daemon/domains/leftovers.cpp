#include "daemon/domains/leftovers.hpp"

#include <spdlog/spdlog.h>

#include "base/text/printable.hpp"
#include "ledger/search/history.hpp"

namespace allot::domains {

std::vector<Leftover> leftovers_in(const ledger::LedgerState& ledger_state, const std::string& domain,
                                   const config::Domains& domains) {
  std::vector<Leftover> leftovers;
  for (const ledger::Account& account : ledger_state.accounts()) {
    if (account.is_open() && account.used() != 0 && domains.is_pool(account.name) &&
        !domains.serves(domain, account.name))
      leftovers.push_back({domain, account.name, account.used(), account.window_end_wall_ms});
  }
  return leftovers;
}

std::vector<Leftover> leftovers_of_the_departed(const std::filesystem::path& folder,
                                                const config::Config& config) {
  std::vector<Leftover> leftovers;
  if (!std::filesystem::exists(folder)) return leftovers;
  for (const std::filesystem::path& data_dir : std::filesystem::directory_iterator(folder)) {
    const std::string name = data_dir.filename();
    const std::string directory = data_dir / "ledger";
    if (config.domains->named(name) != nullptr || !std::filesystem::is_directory(directory)) continue;
    spdlog::warn(
        "the domain {} has left the config; what it spent of pools counts for as long as {} is there",
        text::quote(name), text::printable(data_dir.native()));
    ledger::History history(directory, log::local_disk(),
                            crypto::Keyring::load(directory, config.key_file, crypto::Keyring::Use::read));
    history.skip_to(UINT64_MAX);
    std::ranges::move(leftovers_in(history.ledger_state(), name, *config.domains),
                      std::back_inserter(leftovers));
  }
  return leftovers;
}

}  // namespace allot::domains
