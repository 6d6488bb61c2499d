#include "daemon/config/settings.hpp"

#include "daemon/config/readers.hpp"

namespace allot::config {
namespace {

using namespace std::chrono_literals;
constexpr std::uint64_t kMebi = 1 << 20;

std::uint32_t count_or(const Section& section, std::string_view key, std::uint64_t most,
                       std::uint32_t usual) {
  return static_cast<std::uint32_t>(section.amount(key, 1, most).value_or(usual));
}

}  // namespace

SegmentSettings read_segment(const Section& section, SegmentSettings defaults) {
  section.allow({"max_memory", "max_quotas", "max_holds", "max_threads", "journal_size", "directory"});
  SegmentSettings s = std::move(defaults);
  s.max_quotas = count_or(section, "max_quotas", SegmentSettings().max_quotas, s.max_quotas);
  s.max_holds = count_or(section, "max_holds", SegmentSettings().max_holds, s.max_holds);
  s.max_threads = count_or(section, "max_threads", SegmentSettings().max_threads, s.max_threads);
  s.journal_bytes = section.amount("journal_size", kMebi, 512 * kMebi).value_or(s.journal_bytes);
  s.max_memory = section.amount("max_memory", s.journal_bytes + 4 * kMebi, kMebi * kMebi);
  s.directory = section.path("directory").value_or(s.directory);
  return s;
}

KeySettings read_keys(const Section& section, KeySettings defaults) {
  section.allow({"capacity", "retention"});
  KeySettings s = defaults;
  s.capacity = count_or(section, "capacity", KeySettings().capacity, s.capacity);
  s.retention = section.duration("retention", 1ms, std::chrono::days(366)).value_or(s.retention);
  return s;
}

TemplateSettings read_templates(const Section& section) {
  section.allow({"evict_after"});
  TemplateSettings s;
  s.evict_after = section.duration("evict_after", 1ms).value_or(s.evict_after);
  return s;
}

LedgerSettings read_ledger(const Section& section) {
  section.allow({"io", "sync_interval", "file_size", "keep_for", "keep_size", "archive", "compress"});
  LedgerSettings s;
  s.io = static_cast<log::IoChoice>(section.choice("io", {"auto", "io_uring", "pwrite"}).value_or(0));
  s.sync_interval = section.duration("sync_interval", 1ms, 1h).value_or(s.sync_interval);
  s.file_bytes = section.amount("file_size", 4096, 1024 * 1024 * kMebi).value_or(s.file_bytes);
  s.keep_for = section.duration("keep_for", 1ms);
  s.keep_bytes = section.amount("keep_size", 1);
  s.archive = section.path("archive");
  s.compress = section.boolean("compress").value_or(s.compress);
  if (s.archive && !s.keep_for && !s.keep_bytes) {
    section.fail("archive", "archive would never be used; set keep_for or keep_size to say when files move");
  }
  return s;
}

AccessSettings read_access(const Section& section) {
  section.allow({"users", "groups", "admins"});
  return {section.user_ids("users"), section.group_ids("groups"), section.user_ids("admins")};
}

MonitorSettings read_monitor(const Section& section) {
  section.allow({"max_quotas", "sample_every"});
  MonitorSettings s;
  s.max_quotas = static_cast<std::uint32_t>(section.integer("max_quotas", 0, 10'000).value_or(s.max_quotas));
  s.sample_every = section.duration("sample_every", 100ms, 1h).value_or(s.sample_every);
  return s;
}

std::filesystem::path read_key_file(const Section& section) {
  section.allow({"key_file"});
  return section.path("key_file").value_or("");
}

ReconcileJob read_reconcile_job(const Section& section, const Domains& domains) {
  section.allow({"every", "file", "command", "apply", "alert_above", "domain"});
  ReconcileJob job{.every = section.required("every", section.duration("every", 100ms)),
                   .file = section.path("file").value_or(""),
                   .apply = section.boolean("apply").value_or(false),
                   .alert_above = section.amount("alert_above"),
                   .place = section.place(),
                   .domain = read_domain_of(section, domains)};
  if (section.has("file") == section.has("command")) {
    section.fail("command", "[[reconcile]] needs either file or command, and not both");
  }
  if (!section.has("command")) return job;
  if (section.node("command")->is_array()) job.command = section.strings("command");
  if (job.command.empty() || job.command.front().empty()) {
    section.fail("command", R"(command must list a program and its arguments, like ["sh", "scan.sh"])");
  }
  return job;
}

}  // namespace allot::config
