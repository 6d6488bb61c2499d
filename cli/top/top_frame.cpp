#include "cli/top/top_frame.hpp"

#include "base/text/printable.hpp"
#include "base/text/units.hpp"

#include <fmt/core.h>

#include <cmath>

namespace allot::cli {
namespace {

using ScreenLines = std::vector<ScreenLine>;

// "950", "0.5", "12.3k", "18.3M"
std::string abridged(std::optional<double> figure) {
  if (!figure) return "-";
  if (*figure < 9999.5)
    return fmt::format("{:.{}f}", *figure, *figure < 9.95 && std::fmod(*figure, 1) != 0 ? 1 : 0);
  const auto* prefix = "kMGTPE";
  for (*figure /= 1000; *figure >= 999.5 && prefix[1] != '\0'; ++prefix) *figure /= 1000;
  return fmt::format("{:.3g}{}", *figure, *prefix);
}
std::string abridged(std::uint64_t amount) { return abridged(std::optional(static_cast<double>(amount))); }

// A budget's is money, such as "0.42", "499.90" or "12.3k".
std::string figure_of(const TopSample& sample, const std::string& quota, std::uint64_t amount) {
  const auto places = sample.money_places.find(quota);
  if (places == sample.money_places.end()) return abridged(amount);
  const double money = static_cast<double>(amount) / std::pow(10, places->second);
  const std::string whole = fmt::format("{:.{}f}", money, places->second - text::kBudgetExtraPlaces);
  return whole.size() <= 6 ? whole : abridged(std::optional(money));
}

struct TreeRow {
  std::string label;
  const TopQuota* quota;
};

class QuotaTree {
 public:
  QuotaTree(const TopSample& sample, const std::string& order) {
    for (const auto& [name, quota] : sample.quotas) {
      std::string parent = name;
      do {
        const std::size_t slash = parent.rfind('/');
        parent.resize(slash == std::string::npos ? 0 : slash);
      } while (!parent.empty() && !sample.quotas.contains(parent));
      children_[parent].push_back(&quota);
    }
    for (auto& [parent, siblings] : children_) {
      std::ranges::stable_sort(siblings, std::greater(), [&](const TopQuota* quota) {
        if (order == "usage") return quota->fullness();
        if (order == "name") return 0.0;
        return (order == "grants" ? quota->grant_rate : quota->refusal_rate).value_or(0);
      });
    }
    add_children("", "");
  }

  std::vector<TreeRow> rows;

 private:
  void add_children(const std::string& parent, const std::string& indent) {
    const std::vector<const TopQuota*>& siblings = children_[parent];
    for (const TopQuota* quota : siblings) {
      const bool last = quota == siblings.back();
      const std::string own = parent.empty() ? quota->name : quota->name.substr(parent.size() + 1);
      rows.push_back({indent + (parent.empty() ? "" : last ? "└ " : "├ ") + text::printable(own), quota});
      add_children(quota->name, indent + (parent.empty() ? "" : last ? "  " : "│ "));
    }
  }

  std::map<std::string, std::vector<const TopQuota*>> children_;
};

ScreenLine usage_bar(const TopQuota& quota, std::size_t cells) {
  const auto cells_for = [&](std::uint64_t units) {
    // Anything shows, and only a full quota fills the bar.
    return units >= quota.limit ? cells
           : units == 0         ? 0
                                : std::max<std::size_t>(units * cells / quota.limit, 1);
  };
  const auto repeated = [](const char* glyph, std::size_t count) {
    std::string glyphs;
    while (count-- > 0) glyphs += glyph;
    return glyphs;
  };
  const std::size_t committed = cells_for(quota.committed);
  const std::size_t used = cells_for(quota.committed + quota.reserved);
  const Ink ink = quota.fullness() >= 1 ? Ink::bad : quota.fullness() >= 0.8 ? Ink::warning : Ink::good;
  return {{repeated("█", committed) + repeated("▒", used - committed), ink},
          {repeated("·", cells - used), Ink::faint}};
}

// The heading comes first.
ScreenLines quota_lines(const TopSample& sample, const TopLayout& layout) {
  const std::vector<TreeRow> rows = QuotaTree(sample, layout.order).rows;
  constexpr std::size_t kFiguresWidth = 50;
  constexpr std::size_t kShortestBar = 8;
  std::size_t name_width = 8;
  for (const TreeRow& row : rows) name_width = std::max(name_width, columns_of(row.label));
  const std::size_t room = std::max(layout.width, kFiguresWidth + 20) - kFiguresWidth - 1;
  if (layout.height) name_width = std::min(name_width, room - kShortestBar);
  const std::size_t cells = std::clamp<std::size_t>(room - std::min(room, name_width), kShortestBar, 40);

  ScreenLines lines{
      {{fmt::format("{} {}{:>6}{:>7}{:>7}{:>7}{:>8}{:>9}{:>6}", fitted("QUOTA", name_width),
                    fitted("USAGE", cells), "%", "USED", "HELD", "LIMIT", "GRANT/S", "REFUSE/S", "WAIT"),
        Ink::heading}}};
  for (const auto& [label, quota] : rows) {
    ScreenLine& line = lines.emplace_back(usage_bar(*quota, cells));
    line.insert(line.begin(), {fitted(label, name_width) + ' '});
    line.push_back({fmt::format("{:>5.0f}%{:>7}{:>7}{:>7}{:>8}",
                                std::min(std::floor(100 * quota->fullness() + 1e-9), 9999.0),
                                figure_of(sample, quota->name, quota->committed + quota->reserved),
                                figure_of(sample, quota->name, quota->reserved),
                                figure_of(sample, quota->name, quota->limit), abridged(quota->grant_rate))});
    line.push_back({fmt::format("{:>9}", abridged(quota->refusal_rate)),
                    quota->refusal_rate > 0 ? Ink::bad : Ink::plain});
    line.push_back({fmt::format("{:>6}", quota->waiters), quota->waiters > 0 ? Ink::warning : Ink::plain});
  }
  if (rows.empty()) lines.push_back({{"No quotas. A template's quotas appear on first use.", Ink::faint}});
  return lines;
}

ScreenLines holder_lines(const TopSample& sample, std::size_t most, std::size_t width) {
  if (sample.holders.empty() || most == 0) return {};
  const std::size_t count = std::min(most, sample.holders.size());
  std::string heading = fmt::format("{:>8} {:<16}{:>6}{:>10}  HOLDING", "PID", "COMMAND", "HOLDS", "OLDEST");
  if (count < sample.holders.size())
    heading += fmt::format(" ({} of {} processes)", count, sample.holders.size());
  if (!sample.all_holds) heading += " (of the first holds only)";
  ScreenLines lines{{}, {{fitted(heading, std::max(width, heading.size())), Ink::heading}}};
  for (const TopHolder& holder : std::span(sample.holders).first(count)) {
    const std::chrono::seconds age(std::max<std::int64_t>(sample.wall_ms - holder.since_ms, 0) / 1000);
    std::string line = fmt::format("{:>8} {}{:>6}{:>10} ", holder.pid ? std::to_string(*holder.pid) : "-",
                                   fitted(holder.command.empty() ? "-" : text::printable(holder.command), 16),
                                   holder.holds, age.count() == 0 ? "<1s" : text::format_duration(age));
    for (const auto& [quota, amount] : holder.units)
      line += fmt::format(" {}={}", text::printable(quota), figure_of(sample, quota, amount));
    lines.push_back({{line}});
  }
  return lines;
}

ScreenLines summary_lines(const TopSample& sample) {
  const Json& status = sample.status;
  ScreenLines lines;
  if (sample.has_figures()) {
    const auto lag = [&](const char* member) {
      return Span{shown(status.at(member)) + " ms", status[member] >= 1000 ? Ink::bad : Ink::strong};
    };
    lines.push_back(
        {{"clients "},
         {shown(status.at("clients")), Ink::strong},
         {"  quotas "},
         {shown(status.at("quotas")), Ink::strong},
         {"  holds "},
         {shown(status.at("holds")), Ink::strong},
         {"  grants "},
         {abridged(sample.grant_rate) + "/s", Ink::strong},
         {"  refusals "},
         {abridged(sample.refusal_rate) + "/s", sample.refusal_rate > 0 ? Ink::bad : Ink::strong}});
    lines.push_back({{"reclaim lag "},
                     lag("reclaim_lag_ms"),
                     {"  ledger lag "},
                     lag("ledger_lag_ms"),
                     {"  expiries "},
                     {shown(status.at("expiries")), Ink::strong},
                     {"  repairs "},
                     {shown(status.at("repairs")), Ink::strong}});
  }
  if (status.at("status") != "ok")
    lines.push_back({{shown(status["status"]) + ": " + shown(status.value("message", Json())), Ink::bad}});
  if (!sample.all_quotas)
    lines.push_back({{"Not every quota is read; `allot top PREFIX` narrows the view.", Ink::warning}});
  lines.emplace_back();
  return lines;
}

std::size_t width_of(const ScreenLine& line) {
  std::size_t width = 0;
  for (const Span& span : line) width += columns_of(span.text);
  return width;
}

}  // namespace

ScreenLines top_frame(const TopSample& sample, TopLayout& layout) {
  ScreenLines frame = summary_lines(sample);
  if (!sample.has_figures()) return frame;
  const ScreenLines quotas = quota_lines(sample, layout);
  const std::size_t rows = quotas.size() - 1;
  frame.push_back(quotas.front());

  // Holders get a quarter of the screen, and whatever the quotas leave.
  const std::size_t height = std::max(layout.height.value_or(SIZE_MAX), frame.size() + 2);
  const std::size_t room = height - frame.size() - 1;
  const ScreenLines holders =
      holder_lines(sample, std::max(room / 4, room - std::min(room, rows + 2)), width_of(quotas.front()));
  const std::size_t visible = std::min(rows, room - holders.size());
  layout.first_row = std::min(layout.first_row, rows - visible);
  std::ranges::copy(std::span(quotas).subspan(1 + layout.first_row, visible), std::back_inserter(frame));
  std::ranges::copy(holders, std::back_inserter(frame));
  if (!layout.height) return frame;
  frame.resize(height - 1);
  frame.push_back({{fmt::format("q quit  s sort: {}  ↑↓ rows {}-{} of {}  █ committed ▒ held", layout.order,
                                layout.first_row + 1, layout.first_row + visible, rows),
                    Ink::faint}});
  return frame;
}

}  // namespace allot::cli
