// Two hidden commands that read the others' declarations, so that the man page and the shell's completion
// cannot fall behind them.
#include "client/cli/commands.hpp"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <iostream>

namespace allot::cli {
namespace {

constexpr std::size_t kLongestChoices = 40;  // for one line of a man page

std::vector<CLI::App*> listed_commands(CLI::App& app) {
  return app.get_subcommands([](CLI::App* command) { return !command->get_group().empty(); });
}

std::vector<CLI::Option*> listed_options(CLI::App& app) {
  return app.get_options([](CLI::Option* option) { return !option->get_group().empty(); });
}

bool takes_value(const CLI::Option& option) { return option.get_items_expected_max() > 0; }

// CLI11 writes a set of choices into the type's name, as in TEXT:{hour,day}.
std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const std::size_t open = type.find('{');
  if (open == std::string::npos) return {};
  return absl::StrSplit(type.substr(open + 1, type.find('}') - open - 1), ',');
}

std::string value_name_of(const CLI::Option& option) {
  if (option.get_positional()) return option.get_name(true);
  const std::string type = option.get_type_name();
  const std::string choices = absl::StrJoin(choices_of(option), "|");
  return choices.empty() || choices.size() > kLongestChoices ? type.substr(0, type.find(':')) : choices;
}

std::vector<std::string> flags_of(const CLI::Option& option) {
  std::vector<std::string> flags;
  for (const std::string& letter : option.get_snames()) flags.push_back("-" + letter);
  for (const std::string& word : option.get_lnames()) flags.push_back("--" + word);
  return flags;
}

void print_reference(CLI::App& app, const std::string& path) {
  const bool is_program = app.get_parent() == nullptr;
  std::string synopsis = path;
  std::string rows;
  for (const CLI::Option* option : listed_options(app)) {
    if (option == app.get_help_ptr() && !is_program) continue;
    std::string term = absl::StrJoin(flags_of(*option), ", ");
    if (takes_value(*option)) term += (term.empty() ? "" : " ") + value_name_of(*option);
    const std::string usage =
        option->get_positional()
            ? value_name_of(*option) + (option->get_items_expected_max() > 1 ? "..." : "")
            : term;
    synopsis += option->get_required() ? " " + usage : " [" + usage + "]";
    std::string notes = option->get_default_str().empty() ? "" : "; by default " + option->get_default_str();
    if (const auto choices = choices_of(*option);
        !choices.empty() && term.find(choices[0]) == std::string::npos)
      notes += ": " + absl::StrJoin(choices, ", ");
    rows += fmt::format("| `{}` | {}{} |\n", absl::StrReplaceAll(term, {{"|", "\\|"}}),
                        absl::StrReplaceAll(option->get_description(), {{"|", "\\|"}, {"\n", " "}}), notes);
  }
  const std::vector<CLI::App*> commands = listed_commands(app);
  if (is_program) {
    fmt::print("## Options\n\n| | |\n| --- | --- |\n{}\n{}\n\n## Commands\n\n", rows, app.get_footer());
  } else if (commands.empty() || !rows.empty()) {
    fmt::print("### {}\n\n`{}`\n\n{}.\n\n| | |\n| --- | --- |\n{}\n", path, synopsis, app.get_description(),
               rows);
    if (app.get_footer() != app.get_parent()->get_footer()) fmt::print("{}\n\n", app.get_footer());
  }
  for (CLI::App* command : commands) print_reference(*command, path + " " + command->get_name());
}

// Prints what may follow some words: a line that says how to complete, then the candidates.
class Completion {
 public:
  Completion(CLI::App& program, Context& context) : program_(program), context_(context) {}

  void print(const std::vector<std::string>& words) {
    for (std::size_t index = 0; index + 1 < words.size(); ++index) {
      if (words[index] == "--" && command_->get_name() == "run") return fmt::print("command\n");
      read(words[index]);
    }
    const std::string& last = words.back();
    if (const std::size_t equals = last.find('='); last.starts_with("--") && equals != std::string::npos)
      return print_values(option_named(last.substr(0, equals)), last.substr(equals + 1));
    if (awaited_ != nullptr) return print_values(awaited_, last);
    if (!last.starts_with('-') && listed_commands(*command_).empty())
      return print_values(next_positional(), last);
    std::vector<std::string> candidates;
    for (const CLI::App* command : listed_commands(*command_)) candidates.push_back(command->get_name());
    for (CLI::App* app = command_; app != nullptr && last.starts_with('-'); app = app->get_parent()) {
      for (const CLI::Option* option : listed_options(*app))
        std::ranges::copy(flags_of(*option), std::back_inserter(candidates));
    }
    print_words(candidates, last);
  }

 private:
  void read(const std::string& word) {
    if (awaited_ != nullptr) return give(*std::exchange(awaited_, nullptr), word);
    if (word.starts_with('-') && word.size() > 1) {
      const std::size_t equals = word.find('=');
      CLI::Option* const option = option_named(word.substr(0, equals));
      if (option != nullptr && equals != std::string::npos) give(*option, word.substr(equals + 1));
      if (option != nullptr && equals == std::string::npos && takes_value(*option)) awaited_ = option;
      return;
    }
    for (CLI::App* command : listed_commands(*command_)) {
      if (command->check_name(word)) return void(command_ = command);
    }
    ++positionals_;
  }

  // The program's own options say which daemon to ask.
  void give(CLI::Option& option, const std::string& value) {
    if (program_.get_option_no_throw(option.get_name()) != &option) return;
    option.clear();
    option.add_result(value)->run_callback();
  }

  [[nodiscard]] CLI::Option* option_named(const std::string& flag) const {
    for (CLI::App* app = command_; app != nullptr; app = app->get_parent()) {
      if (CLI::Option* const option = app->get_option_no_throw(flag)) return option;
    }
    return nullptr;
  }

  [[nodiscard]] const CLI::Option* next_positional() const {
    int left = positionals_;
    for (const CLI::Option* option : listed_options(*command_)) {
      if (option->get_positional()) left -= option->get_items_expected_max();
      if (left < 0) return option;
    }
    return nullptr;
  }

  void print_values(const CLI::Option* option, const std::string& start) const {
    if (option == nullptr) return;
    const std::string name = value_name_of(*option);
    const std::string type = option->get_type_name();
    if (name == "QUOTA" || name == "PREFIX" || option->check_lname("quota") ||
        (name == "PAIRS" && positionals_ % 2 == 0)) {
      print_words(quota_names(start), start);
    } else if (name == "DIR" || type.starts_with("DIR")) {
      fmt::print("folders\n");
    } else if (name == "FILE" || name == "PATH" || type.starts_with("FILE")) {
      fmt::print("files\n");
    } else {
      print_words(choices_of(*option), start);
    }
  }

  // Someone is waiting at a prompt, so this gives up on a slow daemon or a long list.
  [[nodiscard]] std::vector<std::string> quota_names(const std::string& start) const {
    constexpr std::size_t kMostNames = 5000;
    constexpr std::chrono::seconds kLongest{2};
    const auto end = std::chrono::steady_clock::now() + kLongest;
    // The daemon matches whole parts of a name.
    Json request{{"op", "list"},
                 {"prefix", start.find('/') == std::string::npos ? "" : start.substr(0, start.rfind('/'))}};
    std::vector<std::string> names;
    while (names.size() <= kMostNames && std::chrono::steady_clock::now() < end) {
      const Json page = context_.call(request, kLongest);
      for (const Json& row : page.at("rows")) {
        if (std::string name = row.at("quota"); name.starts_with(start)) names.push_back(std::move(name));
      }
      if (page.at("next").is_null()) return names;
      request["after"] = page["next"];
    }
    return {};  // part of the list could have a longer common start than the whole
  }

  static void print_words(const std::vector<std::string>& candidates, const std::string& start) {
    fmt::print("words\n");
    for (const std::string& candidate : candidates) {
      if (candidate.starts_with(start)) fmt::print("{}\n", candidate);
    }
  }

  CLI::App& program_;
  Context& context_;
  CLI::App* command_ = &program_;
  CLI::Option* awaited_ = nullptr;
  int positionals_ = 0;
};

// Takes off quotes and backslashes, and expands nothing.
std::string unquoted(std::string_view word) {
  std::string plain;
  char quote = 0;
  for (std::size_t at = 0; at < word.size(); ++at) {
    if (word[at] == '\\' && quote != '\'') {
      if (++at < word.size()) plain += word[at];
    } else if (quote == 0 ? word[at] == '"' || word[at] == '\'' : word[at] == quote) {
      quote = quote == 0 ? word[at] : '\0';
    } else {
      plain += word[at];
    }
  }
  return plain;
}

}  // namespace

void add_manual_commands(Commands& commands) {
  const auto add_hidden = [&](const char* name, const char* description, void (*body)(CLI::App&, Context&)) {
    const auto program = std::make_shared<CLI::App*>();
    const auto action = [=](Context& context) {
      body(**program, context);
      return kExitDone;
    };
    *program = commands.add(name, description, Commands::Action(action)).group("")->get_parent();
  };
  add_hidden("manual", "Print the reference of commands, in Markdown",
             [](CLI::App& program, Context&) { print_reference(program, program.get_name()); });
  add_hidden("complete", "Complete the words on standard input, each of which ends with a zero byte",
             [](CLI::App& program, Context& context) {
               std::vector<std::string> words;
               for (std::string word; std::getline(std::cin, word, '\0');) words.push_back(unquoted(word));
               if (!words.empty()) Completion(program, context).print(words);
             });
}

}  // namespace allot::cli
