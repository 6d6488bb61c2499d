#include "base/table/input_file.hpp"
#include "base/text/printable.hpp"
#include "base/text/units.hpp"
#include "billing/facts/splitter.hpp"
#include "cli/billing/event_rows.hpp"
#include "cli/common/commands.hpp"
#include "cli/common/progress.hpp"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <allot/metering.hpp>

#include <numeric>
#include <thread>

namespace allot::cli {
namespace {

using Verdict = Receipt::Verdict;

struct IngestArgs {
  std::string file;
  bool csv = false;
  RowMapping mapping;
};

// Sends events in batches, in their order, and keeps the score.
class Upload {
 public:
  explicit Upload(const CommandContext& context) : context_(context), producer_(context.socket) {}

  void add(std::string event, std::uint64_t line) {
    bytes_ += event.size();
    events_.push_back(std::move(event));
    lines_.push_back(line);
    if (events_.size() == kBatchEvents || bytes_ >= kBatchBytes) flush();
  }

  void flush() {
    bytes_ = 0;
    const auto deadline = std::chrono::steady_clock::now() + kBusyPatience;
    while (!events_.empty()) {
      const std::vector<Receipt> receipts = producer_.send_json(events_);
      const bool patient = std::chrono::steady_clock::now() < deadline;
      std::size_t kept = 0;
      for (std::size_t i = 0; i < receipts.size(); ++i) {
        if (receipts[i].verdict != Verdict::busy || !patient) {
          count(receipts[i], lines_[i]);
          continue;
        }
        std::swap(events_[kept], events_[i]);
        lines_[kept++] = lines_[i];
      }
      events_.resize(kept);
      lines_.resize(kept);
      show_progress(kept != 0);
      if (kept != 0) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }

  void count(const Receipt& receipt, std::uint64_t line) {
    // With no code, it is the daemon's answer to the whole request, and would be to the next.
    if (receipt.verdict == Verdict::unavailable || (!receipt && receipt.code.empty())) stop(receipt, line);
    ++counts_[static_cast<std::size_t>(receipt.verdict)];
    if (receipt.verdict == Verdict::accepted && receipt.fact.empty()) ++waiting_;
    if (receipt) return;
    if (!context_.json) {
      progress_.clear();
      fmt::print(stderr, "line {}: {}: {}\n", line, to_string(receipt.verdict),
                 text::printable(receipt.message));
      return;
    }
    not_taken_.push_back({{"line", line},
                          {"status", to_string(receipt.verdict)},
                          {"code", receipt.code},
                          {"message", receipt.message},
                          {"set_aside", receipt.set_aside.empty() ? Json() : Json(receipt.set_aside)}});
  }

  void count_empty_row() { ++empty_; }

  int report() {
    flush();
    progress_.clear();
    Json reply = score();
    for (const Verdict verdict : {Verdict::conflict, Verdict::busy, Verdict::forbidden, Verdict::invalid}) {
      if (counted(verdict) != 0) reply["status"] = to_string(verdict);
    }
    std::string line;
    for (std::size_t i = 0; i < counts_.size(); ++i) {
      if (counts_[i] == 0 && i > static_cast<std::size_t>(Verdict::invalid)) continue;
      line += fmt::format("{}{} {}", line.empty() ? "" : ", ", text::format_amount(counts_[i]),
                          to_string(static_cast<Verdict>(i)));
    }
    if (empty_ != 0) line += fmt::format(", {} empty", text::format_amount(empty_));
    if (waiting_ != 0)
      line += fmt::format("; corrections that came before their original: {}", text::format_amount(waiting_));
    return context_.report(std::move(reply), line);
  }

 private:
  static constexpr std::size_t kBatchEvents = 2000;
  static constexpr std::size_t kBatchBytes = 512 << 10;
  static constexpr std::chrono::seconds kBusyPatience{60};

  [[nodiscard]] std::uint64_t counted(Verdict verdict) const {
    return counts_[static_cast<std::size_t>(verdict)];
  }

  void show_progress(bool held_up) {
    const std::uint64_t sent = std::accumulate(counts_.begin(), counts_.end(), std::uint64_t{0});
    progress_.show(fmt::format("Sent {} events, {} accepted{}", text::format_amount(sent),
                               text::format_amount(counted(Verdict::accepted)),
                               held_up ? "; the daemon is busy" : ""));
  }

  [[nodiscard]] Json score() const {
    Json reply{{"not_taken", not_taken_}, {"empty", empty_}};
    for (std::size_t i = 0; i < counts_.size(); ++i)
      reply[std::string(to_string(static_cast<Verdict>(i)))] = counts_[i];
    return reply;
  }

  [[noreturn]] void stop(const Receipt& receipt, std::uint64_t line) const {
    Json reply = score();
    reply["status"] = to_string(receipt.verdict);
    reply["message"] = fmt::format("stopped at line {}: {}. It is safe to ingest the whole file again", line,
                                   receipt.message);
    throw Failure(reply);
  }

  const CommandContext& context_;
  Producer producer_;
  Progress progress_;
  std::vector<std::string> events_;
  std::vector<std::uint64_t> lines_;
  std::size_t bytes_ = 0;
  std::array<std::uint64_t, 6> counts_{};  // by verdict; `unavailable` ends the run
  std::uint64_t empty_ = 0;
  std::uint64_t waiting_ = 0;
  Json not_taken_ = Json::array();
};

void upload_rows(const CommandContext& context, const IngestArgs& args, Upload& upload) {
  std::optional<Json> counting;  // asked for at the first row with no quantity
  EventRows rows(args.file, args.mapping, [&](const std::string& meter) {
    if (!counting) counting = context.call({{"op", "counting_meters"}}).at("meters");
    return std::count(counting->begin(), counting->end(), meter) != 0;
  });
  for (std::uint64_t failed_line = 0;;) {
    std::optional<std::vector<std::string>> events;
    try {
      events = rows.next();
    } catch (const text::BadInput& error) {
      // The same line twice is a file that cannot be read on.
      if (std::exchange(failed_line, rows.line()) == rows.line()) return;
      upload.count({.verdict = Verdict::invalid, .code = "unreadable_row", .message = error.what()},
                   rows.line());
      continue;
    }
    if (!events) return;
    if (events->empty()) upload.count_empty_row();
    for (std::string& event : *events) upload.add(std::move(event), rows.line());
  }
}

void upload_json(const std::string& path, Upload& upload) try {
  text::InputFile file(path);
  std::string bytes;
  // Enough to tell the layout: a whole first event, or a good start on one.
  bool ended = false;
  while (!ended && bytes.size() < 4096 && !bytes.ends_with("}\n")) {
    const std::string_view more = file.read();
    bytes += more;
    ended = more.empty();
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    throw text::BadInput("it is UTF-16; save it as UTF-8");
  std::uint64_t last_line = 1;
  billing::Splitter splitter(
      billing::Splitter::layout_of(bytes),
      [&](std::string_view event, std::uint64_t line) { upload.add(std::string(event), last_line = line); });
  for (splitter.feed(bytes); !ended;) {
    if (!file.has_more_now()) upload.flush();  // A slow pipe's events do not wait for a full batch.
    const std::string_view more = file.read();
    splitter.feed(more);
    ended = more.empty();
  }
  if (splitter.finish()) return;
  upload.flush();
  upload.count({.verdict = Verdict::invalid,
                .code = "malformed_json",
                .message = "the array does not end, so events may be missing"},
               last_line);
} catch (const text::BadInput& error) {
  throw text::BadInput(fmt::format("{}: {}", text::quote(path), error.what()));
}

int ingest_file(CommandContext& context, const IngestArgs& args) {
  Upload upload(context);
  const RowMapping& mapping = args.mapping;
  std::string name = absl::AsciiStrToLower(args.file);
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  const bool is_table = args.csv || !mapping.columns.empty() || !mapping.constants.empty() ||
                        !mapping.quantities.empty() || name.ends_with(".csv") || name.ends_with(".tsv");
  is_table ? upload_rows(context, args, upload) : upload_json(args.file, upload);
  return upload.report();
}

}  // namespace

void add_ingest_command(Commands& commands) {
  auto [app, args] =
      commands.add("ingest", "Store usage events; sending them again is harmless", ingest_file);
  app.add_option("FILE", args.file,
                 "CloudEvents as JSON Lines or an array, or CSV, perhaps gzipped; - is standard input")
      ->required();
  app.add_flag("--csv", args.csv, "Read a table, as --map, --set and a name in .csv also do");
  app.add_option("--map", args.mapping.columns, "Take a field from a column; id=A+B joins, quantity=A+B adds")
      ->type_name("FIELD=COLUMN")
      ->allow_extra_args(false)
      ->delimiter(',');
  app.add_option("--set", args.mapping.constants, "Give a field one value in all rows")
      ->type_name("FIELD=VALUE")
      ->allow_extra_args(false);
  app.add_option("--quantity", args.mapping.quantities, "Make an event for this meter from each row")
      ->type_name("METER=COLUMN[+COLUMN]")
      ->allow_extra_args(false)
      ->delimiter(',');
  app.add_option("--time-zone", args.mapping.time_zone, "The zone of a table's times that name none");
  app.add_option("--time-format", args.mapping.time_format, "How its times are written, as for strptime");
  app.add_option("--decimal-mark", args.mapping.decimal_mark, "In its quantities")
      ->check(CLI::IsMember({"point", "comma"}));
  app.add_flag("--names-as-written", args.mapping.names_as_written,
               "Take an id or tenant such as 17.0 or 5.1E+10 as it is");
  app.footer(
      "Fields: id, source, tenant, meter, time, quantity, unit, corrects, reason, dimensions.NAME\n"
      "Example: allot ingest usage.csv --map id=Id,tenant=Account,time=Start,quantity=GB --set meter=egress "
      "--time-zone UTC");
}

}  // namespace allot::cli
