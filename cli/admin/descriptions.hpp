// Which of the ledger's events `allot ledger dump` shows, and how.
#pragma once

#include "cli/common/output.hpp"
#include "ledger/disk/frame.hpp"
#include "ledger/search/description.hpp"

namespace allot::cli {

class DescriptionFilter {
 public:
  // As the user wrote them.
  struct Options {
    std::optional<std::string> quota, id, since, until;
    std::vector<std::string> kinds;
  };

  // Throws text::BadInput.
  explicit DescriptionFilter(const Options& options);

  [[nodiscard]] bool passes(const ledger::EventDescription& description) const;
  [[nodiscard]] const std::optional<ledger::RecordedId>& hold() const { return hold_; }
  [[nodiscard]] std::int64_t since_ms() const { return since_ms_; }
  [[nodiscard]] std::int64_t until_ms() const { return until_ms_; }

 private:
  std::vector<std::string> kinds_;
  std::string quota_;
  std::int64_t since_ms_;
  std::int64_t until_ms_;
  std::optional<ledger::RecordedId> hold_;
};

Json description_fields(const ledger::EventDescription& description, log::Position position);
std::string description_line(const ledger::EventDescription& description);

}  // namespace allot::cli
