#include "ledger/search/search.hpp"

#include <algorithm>

namespace allot::ledger {
namespace {

// An operation is booked within this much of the ledger after its time, unless its thread was paused between
// reading the clock and beginning it.
constexpr std::uint64_t kDrainLagBytes = 16 << 20;
// The engine reads the clock once in a round, so a reserve can be a little later than its frame.
constexpr std::uint64_t kReserveLeadMs = 10;
constexpr std::int64_t kClockSetBackMs = 3'600'000;

// The last number from `first` to `last` for which `holds`, or else `first`.
std::uint64_t last_where(std::uint64_t first, std::uint64_t last,
                         absl::FunctionRef<bool(std::uint64_t)> holds) {
  while (first < last) {
    const std::uint64_t middle = last - (last - first) / 2;
    holds(middle) ? first = middle : last = middle - 1;
  }
  return first;
}

// An event of the hold, and where it is.
struct Mention {
  Event event;
  std::size_t block;
  std::size_t ordinal;  // among the block's events
  bool in_checkpoint;
  std::int64_t frame_time_ms;
  log::Position frame_end;
};

// One hold in one file.
class FileSearch {
 public:
  FileSearch(Index& index, std::uint64_t number, const RecordedId& id, Index::Reach reach = Index::Reach::end)
      : keys_(index.keys()), id_(id), index_(index.of_file(number, reach)), file_(index.open(number)) {}

  // Its reserve, or its place in the checkpoint; its extensions; and its settlement, if that is in this file.
  std::vector<Mention> trail() {
    std::vector<Mention> found;
    bool ended = false;
    for (std::size_t block = 0; block < index_.blocks.size() && !ended; ++block) {
      const IndexBlock& contents = *index_.blocks[block];
      if (found.empty() ? !contents.may_reserve(id_) : !contents.may_have(IndexKey::of_slot(id_.slot)))
        continue;
      read(block, [&](const Event& event, const auto& mention) {
        if (ended) return;
        if (found.empty() ? reserves_it(event) : changes_its_slot(event)) found.push_back(mention(event));
        ended = !found.empty() && std::holds_alternative<Ended>(found.back().event);
      });
    }
    return found;
  }

  std::optional<Mention> late_charge() {
    std::optional<Mention> found;
    for (std::size_t block = 0; block < index_.blocks.size() && !found; ++block) {
      if (!index_.blocks[block]->may_have(IndexKey::of_hold(id_))) continue;
      read(block, [&](const Event& event, const auto& mention) {
        if (const auto* charged = std::get_if<Charged>(&event); charged != nullptr && charged->id == id_)
          found = mention(event);
      });
    }
    return found;
  }

  // A quota is not evicted while it is held, and a checkpoint opens all quotas again.
  std::vector<std::string> names_at(const Mention& reserve) {
    std::vector<std::string> names;
    for (const RecordedItem& item : std::get<Reserved>(reserve.event).items) {
      std::optional<QuotaOpened> opened =
          last_before<QuotaOpened>(reserve, IndexKey::of_quota(item.quota),
                                   [&](const QuotaOpened& each) { return each.quota == item.quota; });
      if (!opened) {
        throw log::Corrupt(file_.path(), index_.blocks[reserve.block]->bounds.begin,
                           "a reservation names an unknown quota");
      }
      names.push_back(std::move(opened->name));
    }
    return names;
  }

  std::int64_t wall_less_steady_ms_at(const Mention& mention) {
    const auto any = [](const ClockSet&) { return true; };
    return last_before<ClockSet>(mention, IndexKey::of_clock(), any).value_or(ClockSet{}).wall_less_steady_ms;
  }

  [[nodiscard]] std::uint64_t number() const { return file_.number(); }

 private:
  [[nodiscard]] bool reserves_it(const Event& event) const {
    const auto* reserved = std::get_if<Reserved>(&event);
    return reserved != nullptr && reserved->id == id_;
  }
  [[nodiscard]] bool changes_its_slot(const Event& event) const {
    const auto* ended = std::get_if<Ended>(&event);
    const auto* extended = std::get_if<Extended>(&event);
    return (ended != nullptr && ended->slot == id_.slot) ||
           (extended != nullptr && extended->slot == id_.slot);
  }

  // `visit` is given each event, and a function that makes a Mention at its place.
  template <class Visit>
  void read(std::size_t block, const Visit& visit) {
    std::size_t ordinal = 0;
    read_block(file_, *index_.blocks[block], keys_, [&](const Event& event, const log::Frame& frame) {
      visit(event, [&](Event what) {
        return Mention{std::move(what), block,    ordinal, frame.kind != log::FrameKind::data,
                       frame.time_ms,   frame.end};
      });
      ++ordinal;
    });
  }

  template <class Wanted>
  std::optional<Wanted> last_before(const Mention& place, IndexKey key,
                                    absl::FunctionRef<bool(const Wanted&)> matches) {
    std::optional<Wanted> found;
    for (std::size_t block = place.block + 1; !found && block-- > 0;) {
      if (!index_.blocks[block]->may_have(key)) continue;
      std::size_t ordinal = 0;
      read_block(file_, *index_.blocks[block], keys_, [&](const Event& event, const log::Frame&) {
        const Wanted* const each =
            block < place.block || ordinal++ < place.ordinal ? std::get_if<Wanted>(&event) : nullptr;
        if (each != nullptr && matches(*each)) found = *each;
      });
    }
    return found;
  }

  Keys keys_;
  RecordedId id_;
  FileIndex index_;
  log::Scanner file_;
};

struct Trail {
  FileSearch file;
  std::vector<Mention> mentions;

  [[nodiscard]] bool ends() const { return std::holds_alternative<Ended>(mentions.back().event); }
};

Trail trail_in(Index& index, std::uint64_t number, const RecordedId& id,
               Index::Reach reach = Index::Reach::end) {
  Trail trail{FileSearch(index, number, id, reach)};
  trail.mentions = trail.file.trail();
  return trail;
}

// The first file with a frame of that time or later.
std::uint64_t file_of_time(const Index& index, Index::Files files, std::uint64_t time_ms) {
  return last_where(files.oldest, files.newest, [&](std::uint64_t number) {
    return index.open(number).header().latest_earlier_time_ms < static_cast<std::int64_t>(time_ms);
  });
}

// Tolerated race: a reserve that was booked more than kDrainLagBytes late is unknown until its file is
// indexed. Otherwise an unknown id would have to wait for all of history to be.
std::optional<Trail> first_trail(Index& index, Index::Files files, const RecordedId& id) {
  const std::uint64_t own = file_of_time(index, files, id.created_ms);
  const log::Position near =
      own == files.newest ? 0 : index.open(own + 1).header().first_position + kDrainLagBytes;
  for (std::uint64_t number =
           file_of_time(index, files, id.created_ms - std::min(id.created_ms, kReserveLeadMs));
       number <= files.newest;
       number = number < own ? number + 1
                             : index.next_with(number + 1, &FileSummary::oldest_reserve_ms, id.created_ms)) {
    const bool is_far =
        number > own && number < files.newest && index.open(number).header().first_position > near;
    if (is_far && !index.summary(number)) continue;
    if (Trail trail = trail_in(index, number, id); !trail.mentions.empty()) return trail;
  }
  return std::nullopt;
}

std::optional<Trail> last_trail(Index& index, const RecordedId& id) {
  const Index::Files files = index.files();
  const auto is_held = [&](std::uint64_t number) {
    return number <= files.newest && index.is_held_at_start(number, id);
  };
  std::uint64_t held_in = file_of_time(index, files, id.created_ms) + 1;
  if (!is_held(held_in)) {
    std::optional<Trail> trail = first_trail(index, files, id);
    if (!trail || trail->ends() || !is_held(trail->file.number() + 1)) return trail;
    held_in = trail->file.number() + 1;
  }
  // Most holds are short, so the steps start small.
  std::uint64_t step = 1;
  for (; is_held(held_in + step); step *= 2) held_in += step;
  Trail trail = trail_in(index, last_where(held_in, held_in + step - 1, is_held), id);
  if (trail.mentions.empty()) return std::nullopt;
  return trail;
}

std::optional<Trail> trail_of_late_charge(Index& index, const RecordedId& id, std::uint64_t settlement_file) {
  const std::uint64_t newest = index.files().newest;
  for (std::uint64_t number = index.next_with(settlement_file, &FileSummary::oldest_charge_ms, id.created_ms);
       number <= newest;
       number = index.next_with(number + 1, &FileSummary::oldest_charge_ms, id.created_ms)) {
    FileSearch file(index, number, id);
    if (std::optional<Mention> charge = file.late_charge())
      return Trail{std::move(file), {std::move(*charge)}};
  }
  return std::nullopt;
}

std::uint64_t deadline_of(const std::vector<Mention>& mentions) {
  const auto& reserved = std::get<Reserved>(mentions.front().event);
  std::uint64_t deadline_ms = reserved.id.created_ms + reserved.ttl_ms;
  for (const Mention& mention : mentions) {
    if (const auto* extended = std::get_if<Extended>(&mention.event)) deadline_ms = extended->deadline_ms;
  }
  return deadline_ms;
}

std::int64_t wall_less_steady_ms_at_start(Index& index, std::uint64_t number) {
  const std::optional<FileSummary> known = index.summary(number);
  return (known ? *known : index.of_file(number, Index::Reach::checkpoint).summary).wall_less_steady_ms;
}

}  // namespace

std::optional<HoldOutcome> find_outcome(Index& index, const RecordedId& id) {
  std::optional<Trail> trail = last_trail(index, id);
  if (!trail) return std::nullopt;
  const std::vector<Mention>& mentions = trail->mentions;
  HoldOutcome outcome{.id = id,
                      .items = std::get<Reserved>(mentions.front().event).items,
                      .names = trail->file.names_at(mentions.front()),
                      .deadline_ms = deadline_of(mentions),
                      .last_file = trail->file.number(),
                      .position = mentions.back().frame_end};
  if (const auto* ended = std::get_if<Ended>(&mentions.back().event)) {
    outcome.settlement = ended->settlement;
    outcome.used = ended->used;
  }
  return outcome;
}

std::optional<Amounts> find_late_charge(Index& index, const HoldOutcome& outcome) {
  const std::optional<Trail> trail = trail_of_late_charge(index, outcome.id, outcome.last_file);
  return trail ? std::optional(std::get<Charged>(trail->mentions.front().event).asked) : std::nullopt;
}

void tell_hold(Index& index, const RecordedId& id,
               absl::FunctionRef<void(const EventDescription&, log::Position)> listen) {
  const std::optional<HoldOutcome> outcome = find_outcome(index, id);
  if (!outcome) return;
  const auto tell = [&](Trail& trail) {
    for (const Mention& mention : trail.mentions) {
      if (mention.in_checkpoint) continue;
      const HoldFacts hold{id, outcome->items, outcome->names, trail.file.wall_less_steady_ms_at(mention)};
      if (const std::optional<EventDescription> description =
              description_of(mention.event, hold, mention.frame_time_ms))
        listen(*description, mention.frame_end);
    }
  };
  std::optional<Trail> first = first_trail(index, index.files(), id);
  if (first) tell(*first);
  std::uint64_t deadline_ms = first ? deadline_of(first->mentions) : 0;
  for (std::uint64_t number = first ? first->file.number() + 1 : outcome->last_file;
       number <= outcome->last_file; ++number) {
    // A file in between has only extensions, and so nothing if the next checkpoint has the same deadline.
    if (number < outcome->last_file) {
      Trail next = trail_in(index, number + 1, id, Index::Reach::checkpoint);
      std::erase_if(next.mentions, [](const Mention& mention) { return !mention.in_checkpoint; });
      if (!next.mentions.empty() && deadline_of(next.mentions) == deadline_ms) continue;
    }
    Trail trail = trail_in(index, number, id);
    tell(trail);
    if (!trail.mentions.empty()) deadline_ms = deadline_of(trail.mentions);
  }
  if (outcome->settlement != SettlementKind::expired) return;
  if (std::optional<Trail> charge = trail_of_late_charge(index, id, outcome->last_file)) tell(*charge);
}

Stretch find_times(Index& index, std::int64_t since_wall_ms, std::int64_t until_wall_ms) {
  const Index::Files files = index.files();
  // When a file began, by the wall clock as it stood at the start of that one or of another.
  const auto began = [&](std::uint64_t number, std::uint64_t by_clock_of) {
    return index.open(number).header().first_time_ms +
           wall_less_steady_ms_at_start(index, std::min(by_clock_of, files.newest));
  };
  std::uint64_t first = files.oldest;
  if (since_wall_ms != INT64_MIN) {
    first = last_where(first, files.newest, [&](std::uint64_t number) {
      return began(number, number) + kClockSetBackMs < since_wall_ms;
    });
    while (first < files.newest &&
           std::max(began(first + 1, first), began(first + 1, first + 1)) + kDescriptionLeadMs <
               since_wall_ms)
      ++first;
  }
  Stretch stretch{index.open(first).header().first_position};
  if (until_wall_ms == INT64_MAX) return stretch;
  std::uint64_t last = last_where(first, files.newest, [&](std::uint64_t number) {
    return began(number, number) - kClockSetBackMs < until_wall_ms;
  });
  while (last > first && std::min(began(last, last), began(last, last + 1)) >= until_wall_ms) --last;
  if (last < files.newest) stretch.end = index.open(last + 1).header().first_position + kDrainLagBytes;
  return stretch;
}

}  // namespace allot::ledger
