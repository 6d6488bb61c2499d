// Puts a webhook's message in the ledger, in the same frame as what it tells of.
#pragma once

#include "base/text/json_text.hpp"
#include "daemon/engine/state/context.hpp"

namespace allot::engine {

struct Notice {
  std::string_view type;
  std::string occasion;  // the same for the same happening, on any host and after any restart
  std::string tenant;
  std::vector<JsonMember> data;
};

bool is_wanted(const config::Config& config, std::string_view type);
// For the receiver at `url`; or for each that wants it, unless the outbox has this occasion already.
void queue_notice(Context& context, Notice notice, std::string_view url = "");
// One that names the quota, its tenant, its limit and its window's end.
Notice notice_about(const Context& context, std::string_view type, std::uint32_t quota, std::uint64_t limit);

}  // namespace allot::engine
