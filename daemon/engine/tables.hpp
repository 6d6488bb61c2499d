// Keeps room ahead of use in the tables that clients take from without asking, tells clients when one is
// full, and warns well before.
#pragma once

#include "daemon/engine/recovery/reaper.hpp"
#include "daemon/engine/tables/free_lists.hpp"
#include "daemon/engine/tables/key_keeper.hpp"

namespace allot::engine {

class Tables {
 public:
  Tables(Context& context, Growth& growth, Journals& journals, FreeLists& free_lists, KeyKeeper& keys,
         Reaper& reaper)
      : context_(context),
        growth_(growth),
        journals_(journals),
        free_lists_(free_lists),
        keys_(keys),
        reaper_(reaper) {}

  // After a drain, and before slots are offered again.
  void grow();
  void watch();

  // The most that there could be now.
  [[nodiscard]] std::uint64_t max_quotas() const;
  [[nodiscard]] std::uint64_t max_holds() const;
  [[nodiscard]] std::uint64_t max_keys() const;

 private:
  void warn_if_high(std::string_view table, std::uint64_t count, std::uint64_t most, std::uint64_t cap,
                    std::string_view cap_setting);

  Context& context_;
  Growth& growth_;
  Journals& journals_;
  FreeLists& free_lists_;
  KeyKeeper& keys_;
  Reaper& reaper_;
  Every looks_{100};
  std::set<std::string_view> warned_;
};

}  // namespace allot::engine
