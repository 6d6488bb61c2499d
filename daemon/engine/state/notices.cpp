#include "daemon/engine/state/notices.hpp"

#include <fmt/core.h>

#include "daemon/config/rules/tenant_rules.hpp"

namespace allot::engine {

bool is_wanted(const config::Config& config, std::string_view type) {
  return std::ranges::any_of(config.webhooks,
                             [&](const config::Webhook& each) { return each.events.contains(type); });
}

void queue_notice(Context& context, Notice notice, std::string_view url) {
  static const shm::Hasher kHasher({0, 0});
  const shm::Digest digest =
      kHasher.name(fmt::format("{}\n{}\n{}", context.config->domain, notice.type, notice.occasion));
  const std::string id = fmt::format("msg_{:016x}{:016x}", digest.high, digest.low);
  const ledger::Outbox& outbox = context.ledger_state.outbox();
  if (url.empty() && !outbox.numbers_of(id).empty()) return;
  const std::int64_t wall_ms = context.wall(context.now.ms);
  if (!notice.tenant.empty()) notice.data.push_back({"tenant", json_string(notice.tenant)});
  const std::string body = fmt::format(R"({{"type":"{}","timestamp":"{}","data":{}}})", notice.type,
                                       text::format_time(wall_ms), json_object(notice.data));
  for (const config::Webhook& webhook : context.config->webhooks) {
    if (!webhook.events.contains(notice.type) || (!url.empty() && url != webhook.url)) continue;
    context.recorder.record(ledger::DeliveryQueued{{.number = outbox.next_number()},
                                                   id,
                                                   webhook.url,
                                                   std::string(notice.type),
                                                   notice.tenant,
                                                   body,
                                                   wall_ms});
  }
}

Notice notice_about(const Context& context, std::string_view type, std::uint32_t quota, std::uint64_t limit) {
  const ledger::Account& account = context.ledger_state.account(quota);
  const std::shared_ptr<const config::TenantRules>& rules = context.config->metering.rules;
  const std::int64_t end_ms = account.window_end_wall_ms;
  return {type,
          account.name,
          std::string(rules ? rules->tenant_of(account.name) : ""),
          {{"quota", json_string(account.name)},
           {"limit", std::to_string(limit)},
           {"resets_at", end_ms != 0 ? json_string(text::format_time(end_ms)) : "null"}}};
}

}  // namespace allot::engine
