// The status page: one document, with no script and no other asset.
#pragma once

#include "daemon/monitor/observer.hpp"

namespace allot::monitor {

struct PageQuery {
  std::string domain;
  std::string quota;  // only this name and those under it
  Trace::Range range = Trace::Range::recent;
};

// `shown` is one of `views`.
std::string page_html(const Views& views, const View& shown, const PageQuery& query);

// Whether `name` is `prefix` or lies under it, as `allot list` judges.
bool lies_within(std::string_view name, std::string_view prefix);

}  // namespace allot::monitor
