#include "daemon/metering/access_log.hpp"

#include "base/text/units.hpp"
#include "daemon/clock/wall_clock.hpp"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include <cstring>

namespace allot::metering {

void AccessLog::write(std::string_view who, const nlohmann::json& request, std::string_view status) const {
  constexpr std::size_t kMaxFieldBytes = 256;
  nlohmann::json entry;
  entry["at"] = text::format_time(wall_clock::now_ms());
  entry["who"] = who;
  entry["status"] = status;
  for (const char* name : {"op", "tenant", "period", "line", "format", "kind", "id", "action", "path"}) {
    const auto field = request.find(name);
    if (field == request.end()) continue;
    if (field->is_number()) entry[name] = *field;
    if (field->is_string()) entry[name] = field->get_ref<const std::string&>().substr(0, kMaxFieldBytes);
  }
  const std::string line = entry.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
  const int file = open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0 || std::cmp_not_equal(::write(file, line.data(), line.size()), line.size())) {
    spdlog::error("cannot write {} ({}): {}", path_, std::strerror(errno), line);
  }
  if (file >= 0) close(file);
}

}  // namespace allot::metering
