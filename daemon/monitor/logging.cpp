#include "daemon/monitor/logging.hpp"

#include <absl/strings/str_split.h>
#include <spdlog/formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/text/printable.hpp"
#include "base/text/units.hpp"

namespace allot::monitor {
namespace {

bool logs_for_people = true;

// The variable is inherited, so it counts only if it names this very stream.
bool writes_to_journal() {
  const char* const stream = std::getenv("JOURNAL_STREAM");
  struct stat status = {};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

class MachineFormatter : public spdlog::formatter {
 public:
  MachineFormatter(bool json, bool with_priority) : json_(json), with_priority_(with_priority) {}

  void format(const spdlog::details::log_msg& entry, spdlog::memory_buf_t& out) override {
    constexpr std::array kPriorities{LOG_DEBUG, LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERR, LOG_CRIT};
    const std::string prefix = with_priority_ ? fmt::format("<{}>", kPriorities.at(entry.level)) : "";
    const std::string message(entry.payload.begin(), entry.payload.end());
    if (json_) return out.append(prefix + as_json(entry, message) + '\n');
    // The journal takes each line as an entry, and a line's own beginning must not set its priority.
    for (const absl::string_view line : absl::StrSplit(message, '\n'))
      out.append(prefix + text::printable(std::string(line)) + '\n');
  }

  [[nodiscard]] std::unique_ptr<formatter> clone() const override {
    return std::make_unique<MachineFormatter>(*this);
  }

 private:
  static std::string as_json(const spdlog::details::log_msg& entry, const std::string& message) {
    const auto time = std::chrono::floor<std::chrono::milliseconds>(entry.time.time_since_epoch());
    const nlohmann::json object{{"time", text::format_time(time.count())},
                                {"level", spdlog::level::to_string_view(entry.level).data()},
                                {"message", message}};
    return object.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  }

  bool json_;
  bool with_priority_;
};

}  // namespace

void start_logging(LogFormat format, const std::string& level) {
  const bool to_journal = format == LogFormat::journal || writes_to_journal();
  logs_for_people = format == LogFormat::text || (format == LogFormat::automatic && !to_journal);
  if (logs_for_people) {
    spdlog::set_default_logger(spdlog::stderr_color_mt("allotd"));
    spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$: %v", spdlog::pattern_time_type::utc);
  } else {
    spdlog::set_default_logger(spdlog::stderr_logger_mt("allotd"));
    spdlog::set_formatter(std::make_unique<MachineFormatter>(format == LogFormat::json, to_journal));
  }
  spdlog::set_level(spdlog::level::from_str(level));
}

void log_last_words(const std::string& message) {
  if (logs_for_people) {
    std::fprintf(stderr, "allotd: %s\n", message.c_str());
  } else {
    spdlog::critical("{}", message);
  }
}

}  // namespace allot::monitor
