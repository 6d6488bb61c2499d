#include "daemon/etcd/files.hpp"

#include "ledger/disk/file.hpp"

namespace allot::fleet {

std::optional<std::string> read_if_present(const std::filesystem::path& path, std::size_t most_bytes) {
  const std::optional<log::File> file = log::File::open_if_present(log::local_disk(), path);
  if (!file) return std::nullopt;
  if (file->size() > most_bytes)
    throw std::runtime_error(path.native() + " is larger than " + std::to_string(most_bytes >> 20) + " MiB");
  std::string content(file->size(), '\0');
  content.resize(file->read(0, std::as_writable_bytes(std::span(content))));
  return content;
}

std::string read_secret(const std::filesystem::path& path) {
  std::string secret = read_if_present(path).value_or("");
  secret.resize(std::min(secret.size(), secret.find_first_of("\r\n")));
  if (secret.empty()) throw std::runtime_error(path.native() + " is missing or empty");
  return secret;
}

void replace_file(const std::filesystem::path& path, std::string_view content) {
  log::make_directories(log::local_disk(), path.parent_path());
  const std::string draft = path.native() + ".new";
  log::File file(log::local_disk(), draft, log::Disk::Mode::create);
  file.write(0, std::as_bytes(std::span(content)));
  file.sync();
  std::filesystem::rename(draft, path);
  log::sync_directory(log::local_disk(), path.parent_path());
}

}  // namespace allot::fleet
