#include "base/text/units.hpp"
#include "cli/common/commands.hpp"
#include "cli/top/top_frame.hpp"

#include <fmt/core.h>

#include <future>
#include <thread>

namespace allot::cli {
namespace {

struct TopArgs {
  std::string prefix;
  std::string interval = "1s";
  std::string sort = kTopOrders.front();
  std::optional<std::uint32_t> count;
};

// Gives a sample each interval. The daemon may be slow, so a thread that is never joined asks it.
class TopFeed {
 public:
  TopFeed(const CommandContext& context, const TopArgs& args)
      : context_(context),
        prefix_(checked_prefix(args.prefix)),
        interval_(text::parse_duration(args.interval)) {
    if (interval_ < std::chrono::milliseconds(100) || interval_ > std::chrono::hours(1))
      throw text::BadInput("--interval must be from 100ms to 1h");
    sample_ = take_top_sample(context_, prefix_, {});
    if (!sample_.has_figures()) throw Failure(sample_.status);
    ask_for_next();
  }

  [[nodiscard]] const TopSample& sample() const { return sample_; }
  [[nodiscard]] bool has_next() const {
    return next_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }
  void advance() {
    sample_ = next_.get();
    ask_for_next();
  }

 private:
  void ask_for_next() {
    std::packaged_task<TopSample()> task(
        [context = context_, prefix = prefix_, interval = interval_, before = sample_] {
          std::this_thread::sleep_for(interval);
          return take_top_sample(context, prefix, before);
        });
    next_ = task.get_future();
    std::thread(std::move(task)).detach();
  }

  CommandContext context_;
  std::string prefix_;
  std::chrono::milliseconds interval_;
  TopSample sample_;
  std::future<TopSample> next_;
};

void follow_key(Screen::Key key, TopLayout& layout) {
  using Key = Screen::Key;
  const std::size_t page = std::max<std::size_t>(*layout.height / 2, 1);
  if (key == Key::up || key == Key::page_up)
    layout.first_row -= std::min(layout.first_row, key == Key::up ? 1 : page);
  if (key == Key::down || key == Key::page_down) layout.first_row += key == Key::down ? 1 : page;
  if (key == Key::first || key == Key::sort) layout.first_row = 0;
  if (key == Key::last) layout.first_row = SIZE_MAX;
  if (key != Key::sort) return;
  const auto at = static_cast<std::size_t>(std::ranges::find(kTopOrders, layout.order) - kTopOrders.begin());
  layout.order = kTopOrders[(at + 1) % kTopOrders.size()];
}

int watch_live(TopFeed& feed, TopLayout layout) {
  Screen screen;
  for (;;) {
    layout.width = screen.width();
    layout.height = screen.height();
    screen.draw(top_frame(feed.sample(), layout));
    Screen::Key key = Screen::Key::none;
    while (key == Screen::Key::none && !feed.has_next())
      key = screen.await_key(std::chrono::milliseconds(50));
    if (key == Screen::Key::quit) return kExitDone;
    follow_key(key, layout);
    if (feed.has_next()) feed.advance();
  }
}

int print_frames(const CommandContext& context, TopFeed& feed, TopLayout layout, std::uint32_t count) {
  int code = kExitDone;
  for (std::uint64_t printed = 0; (count == 0 || printed < count) && std::fflush(stdout) == 0; ++printed) {
    feed.advance();  // a rate needs two samples
    const TopSample& sample = feed.sample();
    if (!sample.has_figures()) {
      code = context.report_failure(sample.status);
      continue;
    }
    std::string lines = printed == 0 ? "" : "\n";
    for (const ScreenLine& line : top_frame(sample, layout)) {
      for (const Span& span : line) lines += span.text;
      lines.erase(lines.find_last_not_of(' ') + 1).push_back('\n');
    }
    code = context.report(sample.json(), lines);
  }
  return code;
}

int show_top(CommandContext& context, const TopArgs& args) {
  TopFeed feed(context, args);
  if (!context.json && !args.count && Screen::is_available()) return watch_live(feed, {args.sort});
  return print_frames(context, feed, {args.sort}, args.count.value_or(1));
}

}  // namespace

void add_top_command(Commands& commands) {
  auto [app, args] = commands.add("top", "Watch quotas, their rates and their holders", show_top);
  app.add_option("PREFIX", args.prefix, "Only this quota and those under it");
  app.add_option("--interval", args.interval, "The time between frames")->capture_default_str();
  app.add_option("--sort", args.sort, "The order of siblings")
      ->check(CLI::IsMember(std::vector<std::string>(kTopOrders.begin(), kTopOrders.end())))
      ->capture_default_str();
  app.add_option("--count", args.count, "Print this many plain frames; 0 for no end");
  app.footer(
      "Keys: q quits, s changes the order, and the arrows, Page Up, Page Down, Home and End scroll.\n"
      "With --json, or away from a terminal, it prints one frame after one interval.");
}

}  // namespace allot::cli
