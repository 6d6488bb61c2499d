// token and key. Neither talks to the daemon.
#include "base/text/bad_input.hpp"
#include "cli/common/commands.hpp"
#include "ledger/crypto/digest.hpp"
#include "ledger/crypto/keyring.hpp"

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include <filesystem>

namespace allot::cli {
namespace {

struct KeyArgs {
  std::string file;
};

int make_token(CommandContext& context) {
  const std::string token = "allot_" + absl::WebSafeBase64Escape(crypto::random_bytes(32));
  const std::string hash = crypto::sha256_hex(token);
  return context.report({{"token", token}, {"token_sha256", hash}},
                        fmt::format("Give this to its user; it is stored nowhere:\n  {}\nPut this in a "
                                    "[[principal]]:\n  token_sha256 = \"{}\"",
                                    token, hash));
}

int write_key(const CommandContext& context, const std::string& file, const char* next_step) {
  try {
    return context.report({{"file", file}, {"keys", crypto::add_key(file)}}, next_step);
  } catch (const std::runtime_error& error) {
    throw text::BadInput(error.what());
  }
}

int make_key(CommandContext& context, const KeyArgs& args) {
  if (std::filesystem::exists(args.file))
    throw text::BadInput(shown(args.file) + " exists; `allot key rotate` adds a key to it");
  return write_key(
      context, args.file,
      "Name the file as key_file under [encryption], and keep a copy: without it the data is lost.");
}

int rotate_key(CommandContext& context, const KeyArgs& args) {
  if (!std::filesystem::exists(args.file))
    throw text::BadInput(shown(args.file) + " does not exist; `allot key new` makes it");
  return write_key(
      context, args.file,
      "The new key is on the first line. Restart allotd; only earlier backups then need the other lines.");
}

}  // namespace

void add_secret_commands(Commands& commands) {
  commands.group("token", "Make bearer tokens for HTTP")
      .add("new", "Print a random token and its hash", Commands::Action(make_token));
  Commands key = commands.group("key", "Make and rotate the key that encrypts the data");
  for (auto command : {key.add("new", "Write a key file", make_key),
                       key.add("rotate", "Put a fresh key first in a key file", rotate_key)}) {
    command.app.add_option("FILE", command.args.file, "The key file")->required();
  }
}

}  // namespace allot::cli
