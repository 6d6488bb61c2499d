// The status page: one document, with no script and no other asset.
#pragma once

#include "daemon/monitor/sampling/observer.hpp"

namespace allot::monitor {

struct PageQuery {
  std::string domain;
  std::string quota;  // only this name and those under it
  Trace::Range range = Trace::Range::recent;
  std::string tenant;  // by default the quota's
};

// `shown` is one of `views`.
std::string page_html(const Views& views, const View& shown, const PageQuery& query);

}  // namespace allot::monitor
