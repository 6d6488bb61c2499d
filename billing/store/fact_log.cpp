#include "billing/store/fact_log.hpp"

#include <algorithm>
#include <system_error>

#include "ledger/log/format.hpp"

namespace allot::billing {
namespace {

constexpr char kPlain = 0;
constexpr char kSealed = 1;
constexpr std::string_view kRecordPurpose = "allot facts";
constexpr std::uint64_t kFactsFileBytes = std::uint64_t{64} << 20;

}  // namespace

RecordReader::RecordReader(std::string directory, Keys keys, log::Disk& disk, Repairs repairs)
    : directory_(std::move(directory)),
      disk_(&disk),
      repairs_(std::move(repairs)),
      repairs_seen_(repairs_ ? repairs_->load() : 0),
      reader_(directory_, disk),
      keys_(std::move(keys)) {}

// A reader reads ahead, so it may hold the start of a frame that a repair has since cut and written over.
// That header is sound in itself, and would hide the records that took its place.
void RecordReader::forget_what_was_cut() {
  const std::uint64_t repairs = repairs_ ? repairs_->load() : 0;
  if (repairs == repairs_seen_) return;
  log::Reader fresh(directory_, *disk_);
  fresh.seek(std::max(reader_.position(), sought_));
  reader_ = std::move(fresh);
  repairs_seen_ = repairs;
}

void RecordReader::seek(Position position) {
  forget_what_was_cut();
  reader_.seek(sought_ = position);
}

void RecordReader::read_at(Position position, FactRecord& into) {
  forget_what_was_cut();
  decode(reader_.read_at(sought_ = position), into);
}

bool RecordReader::next(FactRecord& into, Position limit) {
  forget_what_was_cut();
  while (const auto frame = reader_.next(limit)) {
    if (frame->kind != log::FrameKind::data) continue;
    decode(*frame, into);
    return true;
  }
  return false;
}

void RecordReader::decode(const log::Frame& frame, FactRecord& into) const {
  const std::string_view payload(reinterpret_cast<const char*>(frame.payload.data()), frame.payload.size());
  if (payload.size() < 2) throw log::Corrupt(frame, "the frame holds no record");
  if (payload[0] < 1 || payload[0] > kRecordVersion)
    throw log::UnsupportedVersion(frame.file, static_cast<std::uint8_t>(payload[0]));
  if (payload[1] != kPlain && !keys_) {
    throw crypto::KeyError(std::string(frame.file) +
                           " is encrypted, but the ledger's keyring file is missing");
  }
  try {
    const std::string_view body = payload.substr(2);
    into.decode(payload[1] == kPlain ? std::string(body) : keys_->open(body, kRecordPurpose), payload[0]);
  } catch (const std::invalid_argument& error) {
    throw log::Corrupt(frame, error.what());
  }
  into.position = frame.position;
  into.end = frame.end;
  into.received_ms = frame.time_ms;
}

FactLog::FactLog(log::Disk& disk, std::string directory, Keys keys)
    : disk_(disk), directory_(std::move(directory)), keys_(std::move(keys)), id_(open()) {}

std::uint64_t FactLog::open() {
  log::Recovered recovered = log::recover(disk_, directory_, [](const log::Frame&) {});
  const std::uint64_t id = recovered.state.ledger_id;
  ++*repairs_;  // before `durable_` can pass the cut
  writer_ = std::make_unique<log::Writer>(disk_, std::move(recovered.state));
  durable_ = writer_->durable();
  return id;
}

void FactLog::reopen_if_failed() {
  try {
    if (!writer_) open();
  } catch (const std::system_error& error) {
    throw AppendFailed(error.what());
  }
}

void FactLog::repair() {
  const std::lock_guard lock(mutex_);
  reopen_if_failed();
}

std::vector<Position> FactLog::append(std::span<const std::string> records, absl::Time now) {
  const std::lock_guard lock(mutex_);
  reopen_if_failed();
  const std::int64_t now_ms = absl::ToUnixMillis(now);
  // Any failure drops the writer, or what it holds would be stored unseen with the next append.
  std::unique_ptr<log::Writer> writer = std::move(writer_);
  // No state is kept in this log's checkpoints. Files are cut only so that recovery reads little.
  if (writer->file_bytes() >= kFactsFileBytes) writer->rotate({{}}, now_ms);
  std::vector<Position> positions;
  std::string payload;
  for (const std::string& record : records) {
    payload = {kRecordVersion, keys_ ? kSealed : kPlain};
    keys_ ? payload.append(keys_->seal(record, kRecordPurpose)) : payload.append(record);
    const Position end = writer->append(std::as_bytes(std::span(payload)), now_ms);
    positions.push_back(end - payload.size() - sizeof(log::FrameHeader));
  }
  if (!writer->flush()) throw AppendFailed(writer->health_message());
  writer_ = std::move(writer);
  durable_ = writer_->durable();
  return positions;
}

}  // namespace allot::billing
