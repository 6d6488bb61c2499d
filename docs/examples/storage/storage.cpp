// A storage node that keeps each tenant within its bytes, however many copies of it run at once.
//
//     storage put TENANT NAME FILE
//     storage delete TENANT NAME
//
// Objects go in ./objects. A crash can leave the ledger state too high, never too low; ../scan.sh mends that.
#include <allot/allot.hpp>

#include <filesystem>
#include <iostream>
#include <vector>

namespace fs = std::filesystem;
using namespace std::chrono_literals;

int refused(const allot::Refusal& refusal) {
  std::cerr << refusal.status << " " << refusal.quota << "\n";
  return 1;
}

int put(const allot::Client& client, const allot::Quota& disk, const fs::path& object, const fs::path& file) {
  // Space is taken before a byte is written. On any early way out, the hold releases itself.
  auto hold = client.reserve(disk, fs::file_size(file), {.ttl = 1h, .bind_to_process = true});
  if (!hold) return refused(hold.error());

  struct Draft {
    fs::path path;
    ~Draft() { fs::remove(path); }
  } const draft{fs::path("objects") / ("." + hold->id())};
  fs::create_directories(object.parent_path());
  fs::copy_file(file, draft.path);
  const std::uint64_t size = fs::file_size(draft.path);
  if (const auto outcome = hold->commit(size); !outcome) return refused(outcome.error());
  if (const auto outcome = client.sync(); !outcome) return refused(outcome.error());

  std::error_code error;
  fs::create_hard_link(draft.path, object, error);  // unlike a rename, it replaces nothing
  if (!error) return 0;
  std::cerr << object << ": " << error.message() << "\n";
  const auto freed = client.free(disk, size);
  return freed ? 1 : refused(freed.error());
}

int erase(const allot::Client& client, const allot::Quota& disk, const fs::path& object) {
  const std::uint64_t size = fs::file_size(object);
  if (!fs::remove(object)) return 0;  // another node was first, and frees it
  const auto freed = client.free(disk, size);
  return freed ? 0 : refused(freed.error());
}

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto is_plain = [](const std::string& name) {
    return !name.empty() && name[0] != '.' && name.find('/') == std::string::npos;
  };
  const bool puts = words.size() == 4 && words[0] == "put";
  if (!(puts || (words.size() == 3 && words[0] == "delete")) || !is_plain(words[1]) || !is_plain(words[2])) {
    std::cerr << "usage: storage put TENANT NAME FILE, or storage delete TENANT NAME\n";
    return 2;
  }
  const auto client = allot::Client::connect();
  const auto disk = client.quota("disk/" + words[1]);
  const fs::path object = fs::path("objects") / words[1] / words[2];
  return puts ? put(client, disk, object, words[3]) : erase(client, disk, object);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
