#include "daemon/monitor/sampling/statistics.hpp"

namespace allot::monitor {
namespace {

constexpr std::size_t kMaxTemplates = 1000;

}  // namespace

void Statistics::advance(core::Core& core, std::chrono::microseconds rest_per_quota, unsigned most_slices) {
  if (!under_way_) {
    if (std::chrono::steady_clock::now() < taken_at_ + rest_per_quota * walk_.quotas) return;
    const std::shared_ptr<const config::Config> config = core.config();
    under_way_ = begin_walk(*config);
    watchlist_.begin(config->monitor.max_quotas);
  }
  for (; most_slices > 0 && under_way_->next; --most_slices) {
    const Slice slice = read_slice(core, *under_way_->next);
    count(slice, *under_way_);
    under_way_->next = slice.next;
  }
  if (under_way_->next) return;
  taken_at_ = std::chrono::steady_clock::now();
  watchlist_.settle(taken_at_);
  walk_ = *std::exchange(under_way_, std::nullopt);
}

// A template with no quotas yet has series too, so that its first refusal is an increase.
Statistics::Walk Statistics::begin_walk(const config::Config& config) const {
  Walk walk;
  for (const std::shared_ptr<const config::Rule>& rule : config.rules.all()) {
    if (!rule->is_template || walk.templates.size() == kMaxTemplates) continue;
    const auto before = walk_.templates.find(rule->name);
    walk.templates[rule->name].refusals = before == walk_.templates.end() ? 0 : before->second.refusals;
  }
  return walk;
}

void Statistics::count(const Slice& slice, Walk& walk) {
  std::vector<TemplateSummary*> summaries;
  for (const std::string& name : slice.templates) {
    const auto found = walk.templates.find(name);
    summaries.push_back(found == walk.templates.end() ? nullptr : &found->second);
  }
  for (const Slice::Entry& quota : slice.entries) {
    ++walk.quotas;
    std::uint64_t new_refusals = quota.refusals;
    if (quota.refusals != 0) {
      const auto key = std::bit_cast<std::uint64_t>(quota.id);
      walk.refusals[key] = quota.refusals;
      const auto before = walk_.refusals.find(key);
      if (before != walk_.refusals.end() && before->second <= quota.refusals) new_refusals -= before->second;
    }
    watchlist_.offer(quota.id, Watchlist::urgency(quota, new_refusals != 0));
    TemplateSummary* const summary = quota.pattern == Slice::kNamed ? nullptr : summaries[quota.pattern];
    if (summary == nullptr) continue;
    ++summary->quotas;
    summary->full += quota.fullness() >= 1 ? 1 : 0;
    summary->used += static_cast<double>(quota.usage.used());
    summary->fullest = std::max(summary->fullest, quota.fullness());
    summary->refusals += new_refusals;
  }
}

}  // namespace allot::monitor
