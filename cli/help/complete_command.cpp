// `allot complete`, which cli/install/allot.bash calls.
#include "cli/common/commands.hpp"
#include "cli/help/declarations.hpp"

#include <fmt/core.h>

#include <iostream>

namespace allot::cli {
namespace {

// Prints what may follow some words: a line that says how to complete, then the candidates.
class Completion {
 public:
  Completion(CLI::App& program, CommandContext& context) : program_(program), context_(context) {}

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
  CommandContext& context_;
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

void complete_input(CLI::App& program, CommandContext& context) {
  std::vector<std::string> words;
  for (std::string word; std::getline(std::cin, word, '\0');) words.push_back(unquoted(word));
  if (!words.empty()) Completion(program, context).print(words);
}

}  // namespace

void add_complete_command(Commands& commands) {
  commands.add_hidden("complete", "Complete the words on standard input, each of which ends with a zero byte",
                      complete_input);
}

}  // namespace allot::cli
