#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <string_view>

namespace allot::metering {

// Who asked for what and how it ended, one JSON object a line. Never what they were told.
class AccessLog {
 public:
  explicit AccessLog(std::string path) : path_(std::move(path)) {}

  // Any thread may call it. The file is opened each time, so it can be rotated by renaming it.
  void write(std::string_view who, const nlohmann::json& request, std::string_view status) const;

 private:
  std::string path_;
};

}  // namespace allot::metering
