#include "bench/harness/daemon.hpp"

#include <csignal>

namespace allot::harness {

Path built_programs() { return ALLOT_BIN_DIR; }

Daemon::Daemon(const std::string& config, Path programs) : programs_(std::move(programs)) {
  write_config(config);
  start();
}

void Daemon::write_config(const std::string& config) const {
  const std::string heading = "[segment]\n";
  std::string text = config.find(heading) == std::string::npos ? config + "\n" + heading : config;
  text.insert(text.find(heading) + heading.size(), "directory = '" + segment_dir().string() + "'\n");
  write_file(config_path(), text);
}

Process& Daemon::launch() {
  return process_.emplace(
      Words{programs_ / "allotd", "--config", config_path(), "--data-dir", data_dir(), "--socket", socket()});
}

void Daemon::start() {
  launch();
  const bool settled = eventually([&] { return !process_->running() || allot({"status"}).code == 0; });
  if (!settled || !process_->running()) throw std::runtime_error("allotd did not become ready:\n" + log());
}

Finished Daemon::stop() {
  process_->signal(SIGTERM);
  return process_->wait();
}

void Daemon::kill() {
  process_->signal(SIGKILL);
  process_->wait();
}

void Daemon::lose_segment() const {
  for (const auto& entry : std::filesystem::directory_iterator(segment_dir()))
    std::filesystem::remove_all(entry);
}

Words Daemon::command(const Words& arguments) const {
  Words words{programs_ / "allot", "--socket", socket()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

Finished Daemon::allot(const Words& arguments, std::string_view input) const {
  return run(command(arguments), input);
}

Json Daemon::ask(Words arguments, std::string_view input) const {
  arguments.insert(arguments.begin(), "--json");
  const Finished finished = allot(arguments, input);
  Json reply = Json::parse(finished.out, nullptr, false);
  if (!reply.is_object()) throw std::runtime_error("not one JSON object:\n" + finished.out + finished.err);
  reply["exit"] = finished.code;
  return reply;
}

}  // namespace allot::harness
