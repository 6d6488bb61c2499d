#include "tests/system/metering/fixture.hpp"

#include <allot/metering.hpp>

namespace allot::harness {
namespace {

TEST(Ingest, NamesEachLineThatItDidNotTake) {
  const Daemon daemon(kPriced);
  const Json reply = ingest(daemon, event("a", "5") + "\n{\"\xff\n" + event("a", "5") + event("a", "6") +
                                        std::string(2 << 20, '[') + "\n" + event("b", "1"));
  EXPECT_THAT(reply,
              Has(R"({"exit": 2, "accepted": 2, "duplicate": 1, "conflict": 1, "invalid": 2, "not_taken": [
      {"line": 3, "code": "malformed_json"}, {"line": 5, "status": "conflict"}, {"line": 6, "code": "too_large"}]})"));
  EXPECT_THAT(invoice(daemon), Has(R"({"exit": 0, "state": "provisional", "total": "41.50"})"));
  EXPECT_THAT(daemon.allot({"ingest", "-"}, event("a", "7")).err, HasSubstr("line 1: conflict"));
  EXPECT_TRUE(eventually([&] { return daemon.ask({"status"})["metering"]["open_conflicts"] == 2; }));
  EXPECT_THAT(
      daemon.ask({"status"}),
      Has(R"({"metering": {"facts": 2, "events": {"duplicate": 1}, "projection_drift_bytes": 0, "ingest_lag_ms": 0}})"));
}

TEST(Ingest, TakesAnArrayAndATableAsTheSameEvents) {
  const Daemon daemon(kPriced);
  EXPECT_THAT(ingest(daemon, "\xEF\xBB\xBF[" + event("a", "1234.5") + ",7," + event("b", "2") + "]"),
              Has(R"({"accepted": 2, "invalid": 1})"));
  const std::string table = daemon.folder().write(
      "t.csv",
      "Row;When;Used\r\na;2024-09-03 12:00;1.234,5\r\nx;03/09/2024;1\r\nb;2024-09-03T10:00:00Z;2\r\n");
  Words command{"ingest", table,         "--map", "id=Row,time=When,quantity=Used",
                "--set",  "tenant=acme", "--set", "meter=tokens",
                "--set",  "source=gw"};
  EXPECT_THAT(daemon.ask(command)["not_taken"][0].value("message", ""), HasSubstr("--time-zone"));
  command.insert(command.end(), {"--time-zone", "Europe/Berlin"});
  EXPECT_THAT(daemon.ask(command), Has(R"({"duplicate": 2, "invalid": 1, "not_taken": [{"line": 3}]})"));
  const std::string reformatted =
      "id,subject,type,time,quantity\n17.0,acme,tokens,2024-09-03T10:00:00Z,1\n18,5.1E+10,tokens,2024-09-"
      "03T10:00:00Z,1\n";
  EXPECT_THAT(daemon.ask({"ingest", "--csv", "-"}, reformatted), Has(R"({"accepted": 0, "invalid": 2})"));
  EXPECT_THAT(daemon.ask({"ingest", "--csv", "--names-as-written", "-"}, reformatted),
              Has(R"({"accepted": 2})"));
  EXPECT_THAT(daemon.ask({"ingest", "absent.jsonl"}), IsInvalid("absent.jsonl"));
}

TEST(Ingest, ACorrectionFindsAnOriginalThatFollowsItInItsBatch) {
  const Daemon daemon(kPriced);
  EXPECT_THAT(ingest(daemon, event("r", "-2", "acme", R"(,"corrects":"a")") + event("a", "5")),
              Has(R"({"exit": 0, "accepted": 2})"));
  EXPECT_THAT(daemon.allot({"--json", "invoice", "explain", "acme", "2024-09", "1"}).json_lines(),
              Has(R"([{"id": "a"}, {"id": "r", "corrects": "a"}])"));
}

TEST(Ingest, TheLibraryGetsAReceiptForEachEvent) {
  Daemon daemon(kPriced);
  const Producer producer(daemon.socket());
  const UsageEvent used{"acme", "tokens", "gw", "a", std::chrono::system_clock::from_time_t(1'725'357'600),
                        "5"};
  const Receipt first = producer.send(used);
  EXPECT_EQ(to_string(first.verdict), "accepted");
  const std::vector<Receipt> receipts = producer.send_json(Words{"", event("a", "5"), "{\n}"});
  ASSERT_EQ(receipts.size(), 3);
  EXPECT_EQ((Words{receipts[0].code, receipts[1].fact, receipts[2].code}),
            (Words{"malformed_json", first.fact, "invalid_envelope"}));
  daemon.kill();
  EXPECT_EQ(to_string(producer.send(used).verdict), "unavailable");
  daemon.start();
  EXPECT_EQ(to_string(producer.send(used).verdict), "duplicate");
}

TEST(Review, ADeadLetterIsRetriedOnceItsMeterExistsAndKeepsItsTrail) {
  Daemon daemon("[[meter]]\nname = 'other'");
  const std::string id = ingest(daemon, event("a", "5"))["not_taken"][0]["set_aside"];
  EXPECT_THAT(daemon.ask({"dead-letters", "retry", id}), IsInvalid("[[meter]]"));
  daemon.write_config(kPriced);
  ASSERT_THAT(daemon.ask({"reload"}), Has(R"({"exit": 0})"));
  for (int repeat = 0; repeat < 2; ++repeat)
    EXPECT_THAT(daemon.ask({"dead-letters", "retry", id, "--reason", "added"}),
                Has(R"({"exit": 0, "state": "retried"})"));
  EXPECT_THAT(invoice(daemon), Has(R"({"total": "35.00"})"));
  EXPECT_THAT(daemon.ask({"billing", "rebuild"}), Has(R"({"facts": 1})"));
  EXPECT_EQ(daemon.allot({"--json", "dead-letters", "list"}).out, "");
  EXPECT_THAT(daemon.ask({"dead-letters", "list", "--all"}),
              Has(R"({"code": "unknown_meter", "history": [{"state": "open"}, {"reason": "added"}]})"));
}

TEST(Review, AcceptingAConflictCorrectsTheFirstEvent) {
  const Daemon daemon(kPriced);
  const Json refused =
      ingest(daemon, event("a", "5") + event("a", "3") + event("a", "9") + event("b", "NaN"))["not_taken"];
  EXPECT_THAT(daemon.ask({"conflicts", "accept", refused[0]["set_aside"]}), Has(R"({"state": "accepted"})"));
  EXPECT_THAT(daemon.ask({"conflicts", "discard", refused[1]["set_aside"]}),
              Has(R"({"state": "discarded"})"));
  EXPECT_THAT(daemon.ask({"dead-letters", "retry", refused[2]["set_aside"], "--event", "-"}, event("b", "1")),
              Has(R"({"state": "retried"})"));
  EXPECT_THAT(daemon.ask({"usage", "acme", "2024-09"}), Has(R"({"usage": [{"quantity": "4", "facts": 3}]})"));
}

TEST(Invoice, ClosesOnAScheduleAndThenNeverChanges) {
  Daemon daemon(std::string(kPriced).insert(kPriced.find("idle_after"), "close_every = '100ms'\n"));
  ingest(daemon, event("a", "5"));
  ASSERT_TRUE(eventually([&] { return invoice(daemon)["state"] == "final"; }));
  const Json closed = invoice(daemon);
  ingest(daemon, event("late", "1"));
  EXPECT_TRUE(eventually([&] { return daemon.ask({"invoice", "adjustments", "acme"})["state"] == "final"; }));
  EXPECT_THAT(daemon.ask({"invoice", "show", "acme", "2024-10"}),
              Has(R"({"total": "6.50", "closed_by": "schedule"})"));
  EXPECT_EQ(invoice(daemon, "close"), closed);
  EXPECT_THAT(daemon.ask({"invoice", "close", "acme", "2199-01"}),
              Has(R"({"status": "not_ready", "exit": 1})"));
  EXPECT_THAT(daemon.ask({"invoice", "show", "acme", "September"}), IsInvalid("2024-09"));
}

TEST(Price, AVersionThatComesBackWithOtherTermsIsRefusedByAReloadAndByAStart) {
  Daemon daemon(kPriced);
  ingest(daemon, event("a", "5"));
  const auto reload_at = [&](const char* version) {
    daemon.write_config(
        fmt::format("[[meter]]\nname = 'tokens'\nunit = 'token'\n[[price]]\nmeter = 'tokens'\nversion = "
                    "'{}'\nunit_price = 1",
                    version));
    return daemon.ask({"reload"});
  };
  ASSERT_THAT(reload_at("2024b"), Has(R"({"exit": 0})"));
  EXPECT_THAT(reload_at("2024a"), IsInvalid("new version"));
  EXPECT_THAT(invoice(daemon), Has(R"({"total": "5.00"})"));
  daemon.stop();
  const Finished refused = daemon.launch().wait();
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.out + refused.err, HasSubstr("2024a"));
}

TEST(Metering, CostsNoThreadOrFileUntilAMeterIsConfigured) {
  Daemon daemon("");
  const auto has_thread = [&] {
    std::string names;
    for (const auto& task :
         std::filesystem::directory_iterator(fmt::format("/proc/{}/task", daemon.process().pid())))
      names += read_file(task.path() / "comm");
    return names.find("allot-intake") != std::string::npos;
  };
  EXPECT_THAT(ingest(daemon, event("a", "5")), IsInvalid("[[meter]]"));
  EXPECT_FALSE(has_thread() || exists(Path(daemon.data_dir()) / "ledger/facts") ||
               exists(Path(daemon.data_dir()) / "billing"));
  daemon.write_config(kPriced);
  daemon.allot({"reload"});
  EXPECT_THAT(ingest(daemon, event("a", "5")), Has(R"({"accepted": 1})"));
  EXPECT_TRUE(has_thread());
}

TEST(Encryption, CoversTheWholeDataFolderThroughRotationAndBackup) {
  const TempDir safe;
  const std::string key = safe.path() / "key";
  ASSERT_EQ(run({built_programs() / "allot", "key", "new", key}).code, 0);
  Daemon daemon(
      fmt::format("[encryption]\nkey_file = '{}'\n[ledger]\nfile_size = 4096\n[[quota]]\nname = 'q/*'\nlimit "
                  "= 999\n{}quota = 'q/{{tenant}}'",
                  key, kPriced));
  for (int i = 0; i < 25; ++i)
    ASSERT_THAT(daemon.ask({"consume", "q/secret-tenant", "1"}), Has(R"({"exit": 0})"));
  ingest(daemon, event("secret-id", "5", "secret-tenant"));
  daemon.stop();
  ASSERT_TRUE(exists(Path(daemon.data_dir()) / "ledger/keyring"));
  for (const auto& file : std::filesystem::recursive_directory_iterator(daemon.data_dir())) {
    EXPECT_TRUE(!file.is_regular_file() || read_file(file).find("secret-") == std::string::npos) << file;
  }

  const std::string first_key = read_file(key);
  write_file(key, std::string(64, '0'));
  const Finished refused = daemon.launch().wait();
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.out + refused.err, HasSubstr("wrong key"));
  write_file(key, first_key);
  daemon.allot({"key", "rotate", key});
  daemon.start();
  write_file(key, read_file(key).substr(0, 65));
  daemon.restart();
  EXPECT_THAT(daemon.ask({"query", "q/secret-tenant"}), Has(R"({"committed": 30})"));
  EXPECT_THAT(daemon.ask({"invoice", "close", "secret-tenant", "2024-09"}), Has(R"({"total": "35.00"})"));

  const std::string copy = safe.path() / "copy";
  ASSERT_THAT(daemon.ask({"ledger", "backup", "--data-dir", daemon.data_dir(), copy}), Has(R"({"exit": 0})"));
  EXPECT_THAT(daemon.ask({"ledger", "verify", "--data-dir", copy}), IsInvalid("--key-file"));
  EXPECT_THAT(daemon.ask({"ledger", "verify", "--data-dir", copy, "--key-file", key}),
              Has(R"({"exit": 0, "invoices": 1, "quotas": {"q/secret-tenant": {"committed": 30}}})"));
}

TEST(Facts, DamageIsNamedByVerifyAndStopsTheStart) {
  Daemon daemon(kPriced);
  ingest(daemon, event("find-me", "5"));
  ingest(daemon, event("b", "5"));
  daemon.stop();
  EXPECT_THAT(daemon.verify(), Has(R"({"facts": 2})"));
  const Path file = *std::filesystem::directory_iterator(Path(daemon.data_dir()) / "ledger/facts");
  std::string bytes = read_file(file);
  write_file(file, bytes.replace(bytes.find("find-me"), 1, "k"));
  EXPECT_THAT(daemon.verify(), Has(R"({"status": "corrupt"})"));
  const Finished refused = daemon.launch().wait();
  EXPECT_THAT(refused.out + refused.err, HasSubstr(file.string()));
}

}  // namespace
}  // namespace allot::harness
