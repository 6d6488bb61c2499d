#include "daemon/metering/incoming_sums.hpp"

#include "billing/facts/refused.hpp"
#include "billing/pricing/stamp.hpp"
#include "daemon/metering/queue/batch_parser.hpp"

namespace allot::metering {
namespace {

constexpr std::chrono::seconds kSenderGoneAfter(10);
// A host that could not reach this one tries again after a second.
constexpr std::chrono::seconds kSumsResentWithin(3);

// As for the facts that they will become.
void check_sender(const config::Principal& principal, const SumsMessage& message) {
  billing::Event event;
  event.source = billing::kLedgerSource;
  event.forwarded = true;
  const auto check = [&] {
    if (const std::optional<std::string> problem = out_of_reach(principal, event))
      throw billing::BillingError("forbidden", *problem);
  };
  check();
  for (const auto& [tenant, sums] : message.tenants) {
    event.tenant = tenant;
    check();
  }
}

void add_new_usage(const billing::Catalog& catalog, std::string_view tenant, const UsageKind& kind,
                   const TenantSums::Sum& old, const TenantSums::Sum& sum, NewUsage& usage) {
  usage.commits += sum.commits - old.commits;
  usage.charged += static_cast<std::int64_t>(sum.charged - old.charged);
  const billing::Price* const price = kind.is_priced ? kind.pricing(catalog, tenant).price : nullptr;
  const bool is_free = kind.is_priced && price == nullptr;
  if (!is_free) usage.uses.push_back({price, sum.amount - old.amount});
}

}  // namespace

IncomingSums::IncomingSums(billing::Projection& projection, const billing::Catalog& catalog,
                           std::filesystem::path path, bool is_in_fleet)
    : projection_(projection), file_(std::move(path), projection.fact_log().keys()) {
  if (is_in_fleet && !file_.exists()) awaited_until_ = Clock::now() + kSumsResentWithin;
  if (is_in_fleet || file_.exists()) load(catalog);
  projection.on_facts(std::bind_front(&IncomingSums::on_facts, this));
}

void IncomingSums::load(const billing::Catalog& catalog) {
  std::map<std::string, log::Position> stored_at;
  file_.load([&](const SumsFile::Row& row) {
    SumsMessage message = SumsMessage::read(row.message);
    if (message.tenants.size() != 1) throw std::runtime_error("a row is not one tenant's");
    std::string tenant = message.tenants.begin()->first;
    stored_at[tenant] = row.position;
    add(catalog, std::move(message), [](const auto&...) {});
    return tenant;
  });
  for (const auto& [tenant, position] : stored_at) {
    for (billing::Rows row = projection_.db().query(
             "SELECT DISTINCT position FROM records WHERE tenant = ? AND position >= ?", tenant,
             static_cast<std::int64_t>(position));
         row.next();)
      on_facts(projection_.read(tenant, row.number(0)));
  }
}

void IncomingSums::take(const billing::Catalog& catalog, const config::Principal& principal,
                        std::string_view text, const OnUsage& on_usage) {
  SumsMessage message = SumsMessage::read(text);
  check_sender(principal, message);
  Sender& sender = senders_[message.fact_log];
  sender.heard_at = Clock::now();
  // Whoever gets no answer, or one from a new boot, starts again.
  if (message.part != sender.parts.size()) sender.parts.clear();
  if (message.part != sender.parts.size() || !sender.parts.emplace_back(std::move(message)).is_last) return;
  std::vector<SumsMessage> parts = std::exchange(sender.parts, {});
  projection_.catch_up();
  // It may have been made just before a roll-up, whose facts have overtaken it.
  const auto last = last_facts_.find(parts[0].fact_log);
  if (last != last_facts_.end() && last->second.covers(parts[0].from)) return;
  for (SumsMessage& part : parts) add(catalog, std::move(part), on_usage);
}

void IncomingSums::add(const billing::Catalog& catalog, SumsMessage message, const OnUsage& on_usage) {
  Sender& sender = senders_[message.fact_log];
  sender.heard_at = Clock::now();
  if (std::exchange(sender.from, message.from) != message.from) clear(sender);
  for (UsageKind& kind : message.kinds) {
    kind.meter = catalog.meter(kind.type);
    kind.number = sender.sums.kind_like(catalog, kind).number;
  }
  for (auto& [tenant, sums] : message.tenants) {
    TenantSums& known = sender.sums.by_tenant[tenant];
    NewUsage usage;
    for (TenantSums::Sum& sum : sums) {
      const UsageKind& kind = sender.sums.kinds[message.kinds[sum.kind].number - 1];
      sum.kind = kind.number;
      const TenantSums::Sum old = known.of(sum.kind);
      if (sum.commits <= old.commits) continue;
      add_new_usage(catalog, tenant, kind, old, sum, usage);
      known.set(sum);
      sender.last_ms = std::max(sender.last_ms, kind.until_ms - sum.last_before_ms);
    }
    if (usage.commits == 0) continue;
    unstored_.insert(tenant);
    on_usage(tenant, usage);
  }
}

void IncomingSums::on_facts(const billing::FactRecord& record) {
  for (const billing::Fact& fact : record.facts) {
    const std::optional<CommitFactId> id = CommitFactId::of(fact);
    if (!id) continue;
    last_facts_[id->fact_log] = *id;
    const auto found = senders_.find(id->fact_log);
    if (found == senders_.end()) continue;
    Sender& sender = found->second;
    const auto tenant = sender.sums.by_tenant.find(record.tenant);
    if (!id->covers(sender.from) || tenant == sender.sums.by_tenant.end()) continue;
    unstored_.insert(tenant->first);
    const auto& numbers = sender.sums.kind_numbers;
    for (auto kind = numbers.upper_bound({id->kind, id->first_ms});
         kind != numbers.end() && kind->first.first == id->kind; ++kind) {
      const TenantSums::Sum& sum = tenant->second.of(kind->second);
      if (sum.commits != 0 && kind->first.second - sum.last_before_ms <= id->last_ms)
        tenant->second.set({sum.kind});
    }
  }
}

void IncomingSums::follow(const billing::Catalog& catalog) {
  for (auto& [fact_log, sender] : senders_) {
    for (UsageKind& kind : sender.sums.kinds) {
      kind.meter = catalog.meter(kind.type);
      kind.listed = kind.look_up_pricing(catalog, "");
    }
  }
}

std::vector<std::string> IncomingSums::drop_abandoned(
    const std::function<absl::Time(std::string_view)>& complete_through) {
  std::vector<std::string> tenants;
  for (auto next = senders_.begin(); next != senders_.end();) {
    Sender& sender = next->second;
    const auto& by_tenant = sender.sums.by_tenant;
    const bool is_gone = Clock::now() - sender.heard_at >= kSenderGoneAfter &&
                         (by_tenant.empty() ||
                          complete_through(by_tenant.begin()->first) > absl::FromUnixMillis(sender.last_ms));
    if (is_gone) std::ranges::move(clear(sender), std::back_inserter(tenants));
    next = is_gone ? senders_.erase(next) : std::next(next);
  }
  return tenants;
}

std::vector<std::string> IncomingSums::clear(Sender& sender) {
  std::vector<std::string> tenants;
  for (const auto& [tenant, sums] : sender.sums.by_tenant) {
    if (std::ranges::any_of(sums.places(), &TenantSums::Sum::commits)) tenants.push_back(tenant);
  }
  unstored_.insert(tenants.begin(), tenants.end());
  sender.sums = {};
  return tenants;
}

void IncomingSums::store(const std::vector<std::string>& tenants) {
  SumsFile::RowsByTenant rows;
  for (const std::string& tenant : tenants) {
    if (unstored_.contains(tenant)) rows[tenant] = rows_of(tenant);
  }
  if (rows.empty()) return;
  file_.replace(rows);
  for (const std::string& tenant : tenants) unstored_.erase(tenant);
}

std::vector<SumsFile::Row> IncomingSums::rows_of(const std::string& tenant) const {
  std::vector<SumsFile::Row> rows;
  for (const auto& [fact_log, sender] : senders_) {
    const auto found = sender.sums.by_tenant.find(tenant);
    if (found == sender.sums.by_tenant.end()) continue;
    SumsWriter writer(sender.sums, fact_log, sender.from, SIZE_MAX);
    std::vector<std::uint32_t> written;
    writer.add(tenant, found->second.places(), written);
    if (writer.size() != 0) rows.push_back({sender.from, projection_.position(), writer.finish().front()});
  }
  return rows;
}

void IncomingSums::each_host(const std::function<void(const PendingSums&)>& visit) const {
  for (const auto& [fact_log, sender] : senders_) visit(sender.sums);
}

}  // namespace allot::metering
