// What must not get out: private files, secrets in addresses, and people's names.

#include "lockstep/io/hub.hpp"
#include "lockstep/report/pictures.hpp"
#include "lockstep/store/checkpoint.hpp"

#include "cli/workspace.hpp"
#include "support/datasets.hpp"
#include "support/mock_server.hpp"
#include "support/scoped_variable.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class Privacy : public Workspace {
 protected:
  Words files_holding(const std::string& text, const std::string& folder) const {
    Words names;
    for (const fs::path& file : fs::recursive_directory_iterator(dir_ / folder)) {
      if (fs::is_regular_file(file) && contents_of(file).find(text) != std::string::npos) {
        names.push_back(file.filename());
      }
    }
    return names;
  }
};

TEST_F(Privacy, APrivateRunStaysPrivateInTheFilesThatItGainsToo) {
  constexpr fs::perms kOwn = fs::perms::owner_read | fs::perms::owner_write;
  ASSERT_THAT(train("run", {"--stop-after", "2"}), succeeds());
  for (const fs::path& file : fs::directory_iterator(dir_ / "run")) fs::permissions(file, kOwn);
  ASSERT_THAT(train("run", {"--profile"}), succeeds());
  ASSERT_THAT(lockstep({"report", "run"}), succeeds());
  ASSERT_TRUE(snapshot("run").contains("best.h5") && snapshot("run").contains("trace.json"));
  for (const fs::path& file : fs::directory_iterator(dir_ / "run")) {
    EXPECT_EQ(fs::status(file).permissions(), kOwn) << file;
  }

  ASSERT_THAT(train("run", set({"seed=1"}) + Words{"--accept-changes"}), succeeds({"exact-step"}));
  ASSERT_THAT(train("run", set({"steps=1"}) + Words{"--restart"}), succeeds());
  for (const fs::path& file : fs::recursive_directory_iterator(dir_ / "run")) {
    EXPECT_TRUE(fs::is_directory(file) || fs::status(file).permissions() == kOwn) << file;
  }
}

TEST_F(Privacy, TheSecretsOfAnAddressReachOnlyItsServer) {
  ASSERT_THAT(train("first", set({"steps=1"})), succeeds());
  const std::string body = contents_of(dir_ / "first/checkpoint.h5");
  const MockServer server([&](const std::string& /*request*/) {
    return fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
  });
  const std::string address = "http://ann:SECRET@" + server.url().substr(7) + "/w.h5?sig=SECRET";
  const Words options = set({"model.weights=" + address, "steps=2"});
  const Outcome offline = train("run", options);
  EXPECT_THAT(offline, fails_with(2, {"http://***@127.0.0.1", "sig=***"}));

  const ScopedVariable direct("no_proxy", "127.0.0.1");
  io::find_weights(address, {.downloads = dir_ / "cache/lockstep/weights"});
  // "ann:SECRET" in base64.
  EXPECT_THAT(server.requests().at(0),
              AllOf(HasSubstr("sig=SECRET"), HasSubstr("YW5uOlNFQ1JFVA==")));
  const Outcome first =
      train("run", options + Words{"--stop-after", "1", "--mlperf-log", "run/ml"});
  ASSERT_THAT(first, succeeds({"sig=***"}));
  const Outcome second = train("run", options);
  ASSERT_THAT(second, succeeds({"Resuming"}));
  EXPECT_TRUE(result<bool>("run", "exact"));
  for (const Outcome& said : {offline, first, second}) {
    EXPECT_THAT(said.out + said.err, Not(HasSubstr("SECRET")));
  }
  EXPECT_THAT(files_holding("SECRET", "run"), IsEmpty());
  EXPECT_THAT(lockstep({"train", "run/recipe.yaml", "--data", "data", "--out", "again"}),
              fails_with(2, {"lacks its password or token"}));
}

TEST_F(Privacy, ARunResumesWithoutItsTokenButNotFromAnotherFileOfThatAddress) {
  ASSERT_THAT(train("a", set({"steps=1"})), succeeds());
  ASSERT_THAT(train("b", set({"steps=1", "seed=1"})), succeeds());
  const MockServer server([&](const std::string& request) {
    const bool first = request.find("id=a") != std::string::npos;
    const std::string body = contents_of(dir_ / (first ? "a" : "b") / "checkpoint.h5");
    return fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
  });
  const ScopedVariable direct("no_proxy", "127.0.0.1");
  const std::string address = server.url() + "/w.h5?id=";
  for (const char* id : {"a", "b"}) {
    io::find_weights(address + id, {.downloads = dir_ / "cache/lockstep/weights"});
  }
  const auto up_to = [&](const char* step, const char* id) {
    return train("run", set({"model.weights=" + address + id}) + Words{"--stop-after", step});
  };
  ASSERT_THAT(up_to("1", "a"), succeeds());
  EXPECT_THAT(up_to("2", "b"), fails_with(2, {"holds other weights"}));
  EXPECT_THAT(up_to("2", "expired"), succeeds({"Resuming"}));

  // As the first release wrote it.
  store::Checkpoint checkpoint = store::Checkpoint::read(dir_ / "run/checkpoint.h5");
  std::string& recipe = checkpoint.history.recipe;
  recipe.replace(recipe.find("***"), 3, "SECRET");
  checkpoint.environment.weights.clear();
  checkpoint.encode().save(dir_ / "run/checkpoint.h5");
  EXPECT_THAT(up_to("3", "SECRET"), succeeds({"Resuming"}));
  EXPECT_TRUE(result<bool>("run", "exact"));
  EXPECT_THAT(contents_of(dir_ / "run/checkpoint.h5"), Not(HasSubstr("SECRET")));
}

TEST_F(Privacy, NoReportOrExportNamesAnIdentity) {
  fs::remove_all(dir_ / "data");
  std::string rows = "path,identity,camera,split\n";
  for (int i = 0; i < 48; ++i) {
    const char* tested = i % 4 == 0 ? "query" : "gallery";
    const char* split = i < 32 ? "train" : tested;
    write_image(dir_ / fmt::format("data/{}.ppm", i), {}, i / 4, i);
    rows += fmt::format("{}.ppm,Mustermann{},{},{}\n", i, i / 4, i % 4, split);
  }
  dir_.write("data/list.csv", rows);
  ASSERT_THAT(train("run", set({"steps=1"})), succeeds());
  for (const Words& command :
       {Words{"export", "run", "--out", "shared/m.safetensors"},
        Words{"export", "run", "--out", "shared/m.onnx", "--triton", "shared/triton"},
        Words{"predict", "run", "data/0.ppm", "--gallery", "data", "--out", "shared/found"},
        evaluating("run", "shared/e.h5")}) {
    ASSERT_THAT(lockstep(command), succeeds());
  }
  write_image(dir_ / "data/new.ppm", {}, 20, 99);
  dir_.write("data/list.csv", rows + "new.ppm,Mustermann20,0,train\n");
  ASSERT_THAT(train("tuned", set({"steps=1", "model.weights=run"})), succeeds({"8 of the 9"}));
  for (const char* run : {"run", "tuned"}) {
    EXPECT_THAT(files_holding("Mustermann", run),
                AllOf(::testing::Contains("checkpoint.h5"),
                      ::testing::Each(::testing::ContainsRegex("^(checkpoint|best)"))));
  }

  // As the first release wrote it.
  auto pictures = report::Pictures::read(dir_ / "run/pictures.h5");
  pictures.samples.at(0).caption = "Identity Mustermann1";
  pictures.save(dir_ / "run/pictures.h5");
  ASSERT_THAT(lockstep({"report", "run", "--out", "shared/page.html"}), succeeds());
  EXPECT_THAT(files_holding("Mustermann", "shared"), IsEmpty());
}

}  // namespace
}  // namespace lockstep::testing
