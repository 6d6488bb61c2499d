// To add a family of commands, write its file and give it a line in ALLOT_COMMAND_FAMILIES.
#pragma once

#include "client/cli/context.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <functional>
#include <memory>
#include <string>

namespace allot::cli {

// A place to add commands: the program itself, or a group such as `allot ledger`.
class Commands {
 public:
  // Returns the exit code. It may throw allot::Error, or text::BadInput for `invalid`.
  using Action = std::function<int(Context&)>;

  Commands(CLI::App& app, Action& chosen) : app_(app), chosen_(chosen) {}

  // Options bind to `args`, which lives as long as the command.
  template <class Args>
  struct Added {
    CLI::App& app;
    Args& args;
  };

  template <class Args>
  Added<Args> add(const std::string& name, const std::string& description,
                  int (*action)(Context&, const Args&)) {
    const auto args = std::make_shared<Args>();
    return {add(name, description, Action([=](Context& context) { return action(context, *args); })), *args};
  }

  CLI::App& add(const std::string& name, const std::string& description, Action action) {
    return *app_.add_subcommand(name, description)->callback([&chosen = chosen_, action = std::move(action)] {
      chosen = action;
    });
  }

  Commands group(const std::string& name, const std::string& description) {
    return {*app_.add_subcommand(name, description)->require_subcommand(1), chosen_};
  }

 private:
  CLI::App& app_;
  Action& chosen_;
};

// In the order of --help.
// clang-format off
#define ALLOT_COMMAND_FAMILIES(FAMILY) \
  FAMILY(add_hold_commands) \
  FAMILY(add_usage_commands) \
  FAMILY(add_run_command) \
  FAMILY(add_replay_command) \
  FAMILY(add_admin_commands) \
  FAMILY(add_top_command) \
  FAMILY(add_fleet_commands) \
  FAMILY(add_reconcile_command) \
  FAMILY(add_ledger_commands) \
  FAMILY(add_ingest_command) \
  FAMILY(add_invoice_commands) \
  FAMILY(add_review_commands) \
  FAMILY(add_secret_commands) \
  FAMILY(add_relay_command) \
  FAMILY(add_manual_commands) \
  /* end */
// clang-format on

#define ALLOT_DECLARE_FAMILY(name) void name(Commands& commands);
ALLOT_COMMAND_FAMILIES(ALLOT_DECLARE_FAMILY)
#undef ALLOT_DECLARE_FAMILY

}  // namespace allot::cli
