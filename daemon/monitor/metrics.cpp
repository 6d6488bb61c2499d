#include "daemon/monitor/metrics.hpp"

#include <prometheus/text_serializer.h>

#include "daemon/monitor/metric_table.hpp"

namespace allot::monitor {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

// Gathers series by name, as the format wants them.
class Exposition {
 public:
  // For the series that follow.
  void label_with(const std::string& domain, Labels labels = {}) {
    labels_ = std::move(labels);
    if (!domain.empty()) labels_.push_back({"domain", domain});
  }

  void add(std::string_view name, const char* help, auto value) {
    const auto [entry, is_new] = places_.try_emplace(name, families_.size());
    if (is_new) {
      using Type = prometheus::MetricType;
      families_.push_back(
          {"allot_" + std::string(name), help, name.ends_with("_total") ? Type::Counter : Type::Gauge});
    }
    prometheus::ClientMetric& series = families_[entry->second].metric.emplace_back();
    series.label = labels_;
    series.counter.value = series.gauge.value = static_cast<double>(value);
  }

  [[nodiscard]] std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  Labels labels_;
  std::map<std::string_view, std::size_t> places_;
  std::vector<prometheus::MetricFamily> families_;
};

void expose_vitals(Exposition& out, const Json& vitals) {
  for (const auto& [pointer, name, help] : kVitalMetrics) {
    const Json value = vitals.value(Json::json_pointer(pointer), Json());
    if (value.is_array()) out.add(name, help, value.size());
    if (value.is_boolean()) out.add(name, help, value.get<bool>());
    if (value.is_number())
      out.add(name, help, value.get<double>() / (std::string_view(pointer).ends_with("_ms") ? 1000 : 1));
  }
}

void expose_metering(Exposition& out, const std::string& domain, const Json& metering) {
  out.add("metering_failed", "1 if events can no longer be stored or projected.",
          !metering.at("failure").is_null());
  for (const auto& [verdict, count] : metering.at("events").items()) {
    out.label_with(domain, {{"verdict", verdict}});
    out.add("metering_events_total", "Usage events, by their answer.", count.get<double>());
  }
}

void expose_quota(Exposition& out, const QuotaReading& quota) {
  out.add("quota_limit", "The limit, or a rate's burst.", quota.usage.limit);
  out.add("quota_committed", "Units spent; of a rate, those yet to refill.", quota.usage.committed);
  out.add("quota_reserved", "Units held.", quota.usage.reserved);
  out.add("quota_available", "Units left; of a shared quota, what its lender last said.",
          quota.usage.available());
  out.add("quota_waiters", "Threads that wait for room here.", quota.waiters);
  out.add("quota_grants_total", "Reserves granted at or under this level.", quota.grants);
  out.add("quota_refusals_total", "Reserves that this level refused.", quota.refusals);
  if (quota.resets_at_ms != 0) {
    out.add("quota_reset_timestamp_seconds", "When the window ends.",
            static_cast<double>(quota.resets_at_ms) / 1000);
  }
  if (quota.shadow_refusals) {
    out.add("quota_shadow_refusals_total", "Grants that this level, in shadow mode, would have refused.",
            *quota.shadow_refusals);
  }
}

void expose_template(Exposition& out, const TemplateSummary& summary) {
  out.add("template_quotas", "The template's live quotas.", summary.quotas);
  out.add("template_full_quotas", "Those with nothing left.", summary.full);
  out.add("template_used", "Units committed and reserved in all of them.", summary.used);
  out.add("template_fullest_ratio", "The highest share of its limit that one of them uses.", summary.fullest);
  out.add("template_refusals_total", "Reserves that any of them refused.", summary.refusals);
}

void expose_domain(Exposition& out, const View& view) {
  const std::string& domain = view.hosted.domain;
  out.label_with(domain);
  out.add("ready", "1 while the engine turns and its ledger is written.",
          view.health == HealthCheck::Health::ready);
  if (view.vitals.is_null()) return;
  expose_vitals(out, view.vitals);
  if (view.vitals.contains("metering")) expose_metering(out, domain, view.vitals["metering"]);
  for (const QuotaReading& quota : view.quotas) {
    out.label_with(domain, {{"quota", quota.name}, {"kind", std::string(to_string(quota.kind))}});
    expose_quota(out, quota);
  }
  for (const auto& [name, summary] : view.statistics.templates()) {
    out.label_with(domain, {{"template", name}});
    expose_template(out, summary);
  }
}

const std::chrono::system_clock::time_point kStartedAt = std::chrono::system_clock::now();

}  // namespace

std::string metrics_text(const Views& views) {
  Exposition out;
  out.add("start_time_seconds", "When the daemon started.", std::chrono::system_clock::to_time_t(kStartedAt));
  for (const View& view : views) {
    out.label_with(view.hosted.domain,
                   {{"version", ALLOT_VERSION}, {"io", std::string(view.hosted.core.io_name())}});
    out.add("info", "The daemon's version, and how its ledger is written.", 1);
    expose_domain(out, view);
  }
  return out.text();
}

}  // namespace allot::monitor
