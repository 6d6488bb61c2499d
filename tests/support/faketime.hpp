#pragma once

#include <fmt/core.h>

#include "tests/support/matchers.hpp"

namespace allot::harness {

// In `folder`: the built programs, with an allotd under libfaketime. `settings` are its variables, as a shell
// takes them. ASan's allocator must not read the clock, or it and libfaketime start inside each other.
inline void write_programs_with_faketime(const TempDir& folder, const std::string& settings) {
  if (!std::filesystem::exists(folder.path() / "allot"))
    std::filesystem::create_symlink(built_programs() / "allot", folder.path() / "allot");
  std::filesystem::permissions(
      folder.write("allotd",
                   fmt::format("#!/bin/sh\nLD_PRELOAD={} {} DONT_FAKE_MONOTONIC=1 "
                               "ASAN_OPTIONS=verify_asan_link_order=0:allocator_release_to_os_interval_ms=-1 "
                               "exec {}/allotd \"$@\"\n",
                               ALLOT_FAKETIME, settings, built_programs().native())),
      std::filesystem::perms::owner_all);
}

}  // namespace allot::harness
