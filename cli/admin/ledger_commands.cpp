// ledger verify, dump, salvage and backup. None of them talks to the daemon.
#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "billing/invoice/audit.hpp"
#include "cli/admin/descriptions.hpp"
#include "cli/common/commands.hpp"
#include "cli/common/progress.hpp"
#include "daemon/config/rules/domains.hpp"
#include "ledger/disk/file.hpp"
#include "ledger/log/backup.hpp"
#include "ledger/search/history.hpp"
#include "ledger/search/search.hpp"
#include "ledger/upkeep/salvage.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <set>

namespace allot::cli {
namespace {

struct LedgerArgs {
  std::string data_dir;
  std::string to;
  std::string key_file;
  bool facts = false;
  DescriptionFilter::Options filter;

  [[nodiscard]] std::string directory() const {
    std::string path = std::filesystem::path(data_dir) / "ledger";
    if (!std::filesystem::is_directory(path)) {
      throw text::BadInput(
          fmt::format("there is no ledger in {}; give allotd's --data-dir", text::quote(data_dir)));
    }
    return path;
  }
  [[nodiscard]] LedgerArgs of_domain(const std::string& domain) const {
    LedgerArgs args = *this;
    args.data_dir = std::filesystem::path(data_dir) / "domains" / domain;
    args.to = std::filesystem::path(to) / "domains" / domain;
    return args;
  }
  [[nodiscard]] std::set<std::string> domains() const {
    std::set<std::string> names;
    std::error_code none;
    for (const auto& entry :
         std::filesystem::directory_iterator(std::filesystem::path(data_dir) / "domains", none)) {
      if (std::filesystem::is_directory(entry.path() / "ledger")) names.insert(entry.path().filename());
    }
    return names;
  }
  [[nodiscard]] ledger::Keys keys() const {
    return crypto::Keyring::load(directory(), key_file, crypto::Keyring::Use::read);
  }
  [[nodiscard]] std::string facts_directory() const { return billing::facts_directory(directory()); }
  [[nodiscard]] bool has_facts() const { return std::filesystem::is_directory(facts_directory()); }
};

// Of the domain that an id's label or --domain names, else the host's own.
LedgerArgs chosen_ledger(const CommandContext& context, const LedgerArgs& args) {
  const std::string label = LabelledId::from(args.filter.id.value_or("")).domain;
  const std::string& domain = label.empty() ? context.domain : label;
  if (domain.empty() || domain == config::kHostDomain) return args;
  if (!args.domains().contains(domain))
    throw text::BadInput(
        fmt::format("there is no domain {} in {}", text::quote(domain), text::quote(args.data_dir)));
  return args.of_domain(domain);
}

// Gives each of the log's exceptions its status.
template <int (*Command)(CommandContext&, const LedgerArgs&)>
int on_ledger(CommandContext& context, const LedgerArgs& args) {
  try {
    return Command(context, chosen_ledger(context, args));
  } catch (const log::Corrupt& damage) {
    throw Failure({{"status", "corrupt"},
                   {"message", damage.what()},
                   {"file", damage.file()},
                   {"offset", damage.offset()}});
  } catch (const log::DirectoryBusy&) {
    throw Error(Status::busy, text::quote(args.data_dir) + " is in use; stop the daemon first");
  } catch (const std::runtime_error& error) {
    throw Error(Status::invalid, error.what());
  }
}

// Returns the number of events that were told. Those that are surely before `since_ms` are passed over.
std::uint64_t tell_history(ledger::History& history, const auto& listen, std::int64_t since_ms = INT64_MIN,
                           log::Position end = UINT64_MAX) {
  std::uint64_t count = 0;
  const auto visit = [&](const ledger::Event& event, const ledger::LedgerState& ledger_state,
                         const log::Frame& frame) {
    if (frame.time_ms + ledger_state.wall_less_steady_ms() + ledger::kDescriptionLeadMs < since_ms) return;
    if (const std::optional<ledger::EventDescription> description =
            ledger::description_of(event, ledger_state, frame.time_ms)) {
      ++count;
      listen(*description, frame.end);
    }
  };
  while (history.next(visit, end)) {
  }
  return count;
}

// Adds what it found, for people, to `lines`.
Json verify_one(const CommandContext& context, const LedgerArgs& args, std::string& lines) {
  ledger::History history(args.directory(), log::local_disk(), args.keys());
  const std::uint64_t events = tell_history(history, [](const auto&, const auto&) {});
  Json quotas = Json::object();
  for (const ledger::Account& account : history.ledger_state().accounts()) {
    if (account.is_open())
      quotas[account.name] = {{"committed", account.committed}, {"reserved", account.reserved}};
  }
  const std::uint64_t tail_bytes = history.reader().unread_bytes();
  lines += fmt::format("The ledger is sound: {} events, up to position {}.\n", text::format_amount(events),
                       history.position());
  if (tail_bytes != 0)
    lines += fmt::format("{} bytes at its end are torn, or still being written.\n", tail_bytes);
  const billing::FactsReport facts =
      args.has_facts() ? billing::verify_facts(args.facts_directory(), args.keys()) : billing::FactsReport();
  if (args.has_facts())
    lines += fmt::format("So are its {} facts and {} final invoices.\n", text::format_amount(facts.facts),
                         facts.invoices);
  if (!context.json) {
    Json rows = Json::array();
    for (const auto& [name, figures] : quotas.items()) rows.emplace_back(figures)["quota"] = name;
    lines += TextTable({"quota", "committed", "reserved"}).lines(rows);
  }
  return {{"events", events},           {"position", history.position()}, {"tail_bytes", tail_bytes},
          {"facts", facts.facts},       {"set_aside", facts.set_aside},   {"invoices", facts.invoices},
          {"quotas", std::move(quotas)}};
}

// With no --domain, verify and backup take in every domain's ledger too.
std::set<std::string> other_ledgers(const CommandContext& context, const LedgerArgs& args) {
  return context.domain.empty() ? args.domains() : std::set<std::string>();
}

int verify_ledger(CommandContext& context, const LedgerArgs& args) {
  std::string lines;
  const auto verify = [&](const LedgerArgs& ledger) {
    return with_progress("Verifying", [&] { return verify_one(context, ledger, lines); });
  };
  Json reply = verify(args);
  for (const std::string& domain : other_ledgers(context, args)) {
    lines += fmt::format("\nDomain {}:\n", shown(domain));
    reply["domains"][domain] = verify(args.of_domain(domain));
  }
  return context.report(reply, lines);
}

int dump_ledger(CommandContext& context, const LedgerArgs& args) {
  DescriptionFilter::Options options = args.filter;
  for (std::string& kind : options.kinds) {
    if (kind == "kind_change") kind = "reload";  // which is how those events are printed
  }
  const DescriptionFilter filter(options);
  const auto print = [&](const ledger::EventDescription& description, log::Position position) {
    if (!filter.passes(description)) return;
    if (context.json) {
      context.report(description_fields(description, position), "");
    } else {
      fmt::print("{}\n", description_line(description));
    }
  };
  ledger::Index index(args.directory(), args.keys());
  if (filter.hold()) {
    ledger::tell_hold(index, *filter.hold(), print);
    return kExitDone;
  }
  const ledger::Stretch stretch = ledger::find_times(index, filter.since_ms(), filter.until_ms());
  ledger::History history(args.directory(), log::local_disk(), index.keys());
  history.skip_to(stretch.begin);
  tell_history(history, print, filter.since_ms(), stretch.end);
  return kExitDone;
}

int salvage_ledger(CommandContext& context, const LedgerArgs& args) {
  const log::File lock = log::lock_directory(args.directory());
  const log::SalvageReport report = with_progress(
      "Salvaging", [&] { return log::salvage(args.facts ? args.facts_directory() : args.directory()); });
  Json set_aside = Json::array();
  std::string lines;
  for (const log::DamagedFile& part : report.set_aside) {
    set_aside.push_back({{"file", part.file},
                         {"kept_as", part.kept_as},
                         {"offset", part.offset},
                         {"bytes", part.bytes},
                         {"reason", part.reason}});
    lines += fmt::format("{}: {}\n  {} bytes from offset {} left the ledger; the file is kept as {}\n",
                         shown(part.file), shown(part.reason), part.bytes, part.offset, shown(part.kept_as));
  }
  lines += set_aside.empty()
               ? "The ledger is sound; nothing was changed."
               : fmt::format("The ledger now runs from position {} to {}. Start the daemon, then reconcile.",
                             report.begin, report.end);
  return context.report({{"set_aside", set_aside}, {"begin", report.begin}, {"position", report.end}}, lines);
}

log::BackupReport back_up_one(const LedgerArgs& args) {
  const std::string from = args.directory();
  if (std::filesystem::create_directories(args.to))
    std::filesystem::permissions(args.to, std::filesystem::perms::owner_all);
  const std::string to = std::filesystem::path(args.to) / "ledger";
  log::BackupReport report = log::backup(from, to);
  // The facts come second, so that the copy has every event that its quotas have counted.
  if (args.has_facts()) {
    const log::BackupReport facts = log::backup(args.facts_directory(), billing::facts_directory(to));
    report.files += facts.files;
    report.bytes += facts.bytes;
  }
  if (const auto keyring = log::File::open_if_present(log::local_disk(), crypto::keyring_path(from))) {
    log::copy_file(log::local_disk(), *keyring, crypto::keyring_path(to));
    log::sync_directory(log::local_disk(), to);
  }
  return report;
}

int back_up_ledger(CommandContext& context, const LedgerArgs& args) {
  const auto back_up = [](const LedgerArgs& ledger) {
    return with_progress("Copying", [&] { return back_up_one(ledger); });
  };
  log::BackupReport report = back_up(args);
  for (const std::string& domain : other_ledgers(context, args)) {
    const log::BackupReport more = back_up(args.of_domain(domain));
    report.files += more.files;
    report.bytes += more.bytes;
  }
  return context.report(
      {{"files", report.files}, {"bytes", report.bytes}, {"position", report.end}},
      fmt::format("Copied and verified {}, up to position {}. To restore: allotd --data-dir {}",
                  text::format_bytes(report.bytes), report.end, shown(args.to)));
}

Commands::Added<LedgerArgs> on_data_dir(Commands::Added<LedgerArgs> command) {
  command.app.add_option("--data-dir", command.args.data_dir, "The daemon's data folder")
      ->type_name("DIR")
      ->required();
  command.app.add_option("--key-file", command.args.key_file, "To read encrypted data")->type_name("FILE");
  return command;
}

}  // namespace

void add_ledger_commands(Commands& commands) {
  Commands group = commands.group("ledger", "Verify, read, back up or salvage the ledger's files");
  on_data_dir(group.add("verify", "Check every frame, and add up each quota", on_ledger<verify_ledger>));

  auto [dump, args] = on_data_dir(group.add("dump", "Print the events, one a line", on_ledger<dump_ledger>));
  DescriptionFilter::Options& filter = args.filter;
  dump.add_option("--quota", filter.quota, "Only this quota and those under it");
  dump.add_option("--id", filter.id, "Only this reservation");
  dump.add_option("--kind", filter.kinds, "Only these kinds, separated by commas")
      ->delimiter(',')
      ->check(CLI::IsMember({"reserve",       "commit",     "release",   "expire",     "extend",
                             "charge",        "free",       "reconcile", "ingest",     "lost_headroom",
                             "kind_change",   "window",     "threshold", "repair",     "limit_set",
                             "limit_unset",   "reload",     "true_up",   "tenant_set", "tenant_suspend",
                             "tenant_resume", "tenant_end", "credit_add"}));
  dump.add_option("--since", filter.since, "From this time (2024-09-03T10:00:00Z), or this long ago (5m)");
  dump.add_option("--until", filter.until, "Before this time, or this long ago");

  auto backup = on_data_dir(
      group.add("backup", "Copy the ledger, also while the daemon runs", on_ledger<back_up_ledger>));
  backup.app.add_option("DESTINATION,--to", backup.args.to, "A new data folder")
      ->type_name("DIR")
      ->required();

  auto salvage = on_data_dir(group.add("salvage", "Set damaged history aside, so that the daemon can start",
                                       on_ledger<salvage_ledger>));
  salvage.app.add_flag("--facts", salvage.args.facts, "Salvage the usage facts, and not the quotas");
}

}  // namespace allot::cli
