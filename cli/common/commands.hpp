// To add a family of commands, write its file and name its function here and in main.cpp.
#pragma once

#include "cli/common/arguments.hpp"
#include "cli/common/context.hpp"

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
  using Action = std::function<int(CommandContext&)>;

  Commands(CLI::App& app, Action& chosen) : app_(app), chosen_(chosen) {}

  // Options bind to `args`, which lives as long as the command.
  template <class Args>
  struct Added {
    CLI::App& app;
    Args& args;
  };

  template <class Args>
  Added<Args> add(const std::string& name, const std::string& description,
                  int (*action)(CommandContext&, const Args&)) {
    const auto args = std::make_shared<Args>();
    return {add(name, description, Action([=](CommandContext& context) { return action(context, *args); })),
            *args};
  }

  CLI::App& add(const std::string& name, const std::string& description, Action action) {
    return *app_.add_subcommand(name, description)->callback([&chosen = chosen_, action = std::move(action)] {
      chosen = action;
    });
  }

  Commands group(const std::string& name, const std::string& description) {
    return {*app_.add_subcommand(name, description)->require_subcommand(1), chosen_};
  }

  // For a command that --help leaves out, and that reads the declarations of the others.
  void add_hidden(const std::string& name, const std::string& description,
                  void (*action)(CLI::App& program, CommandContext&)) {
    add(name, description, Action([&program = app_, action](CommandContext& context) {
          action(program, context);
          return kExitDone;
        }))
        .group("");
  }

 private:
  CLI::App& app_;
  Action& chosen_;
};

void add_hold_commands(Commands& commands);
void add_usage_commands(Commands& commands);
void add_run_command(Commands& commands);
void add_replay_command(Commands& commands);
void add_admin_commands(Commands& commands);
void add_limit_commands(Commands& commands);
void add_name_command(Commands& commands);
void add_top_command(Commands& commands);
void add_fleet_commands(Commands& commands);
void add_reconcile_command(Commands& commands);
void add_ledger_commands(Commands& commands);
void add_ingest_command(Commands& commands);
void add_invoice_commands(Commands& commands);
void add_tenant_commands(Commands& commands);
void add_review_commands(Commands& commands);
void add_secret_commands(Commands& commands);
void add_relay_command(Commands& commands);
void add_manual_command(Commands& commands);
void add_complete_command(Commands& commands);

}  // namespace allot::cli
