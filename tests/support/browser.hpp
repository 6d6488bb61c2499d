#pragma once

#include <unistd.h>

#include "bench/harness/process.hpp"

namespace allot::harness {

// The page as headless Chromium has it once it has loaded.
inline std::string page_in_chromium(const std::string& url) {
  const TempDir profile;
  Words command{"chromium",
                "--headless",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--user-data-dir=" + profile.path().string(),
                "--dump-dom",
                url};
  if (geteuid() == 0) command.emplace_back("--no-sandbox");
  return run(command).out;
}

}  // namespace allot::harness
