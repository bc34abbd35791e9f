#include "lockstep/run/train/folder.hpp"

#include <atomic>
#include <cmath>
#include <future>

#include <sys/wait.h>
#include <unistd.h>

#include "lockstep/run/recipe/recipe.hpp"

#include "run/train/resume.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::throws_with;

constexpr const char* kForeignLease = ".claim+elsewhere+42+7+node9";

NamedTensors state_of(float weight, float moment = 0) {
  return {{"model/fc.weight", Tensor::from_floats({1, 1}, std::vector{weight})},
          {"optimizer/moment", Tensor::from_floats({}, std::vector{moment})}};
}

class Folder : public ::testing::Test {
 protected:
  void remove_leases() const {
    for (const auto& entry : fs::directory_iterator(dir_.path())) {
      if (entry.path().filename().string().starts_with(".claim")) fs::remove(entry);
    }
  }

  testing::TempDir dir_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> screen_{std::tmpfile(), &std::fclose};
  Log log_{screen_.get()};
};

TEST_F(Folder, ACheckpointComesBackAsItWasSaved) {
  store::Checkpoint saved{.history = {.step = 2, .exact = false, .recipe = "task: reid\n"},
                          .environment = {"hash", {"cat", "Käfer"}, {{"build", "1"}}},
                          .best_score = 0.5,
                          .state = state_of(1, 2)};
  saved.history.train.append(1, {{"loss", 3}, {"lr", 4}});
  saved.history.eval.append(1, {{"top1", 0.25}});
  saved.history.eval.append(2, {{"top1", 0.5}, {"top5", 1}});
  saved.encode().save(dir_ / "a.h5");

  const store::Checkpoint read = store::Checkpoint::read(dir_ / "a.h5");
  EXPECT_EQ(read.state, saved.state);
  EXPECT_THAT(read.history.eval.columns.at("top5"), ElementsAre(::testing::IsNan(), 1));
  read.encode().save(dir_ / "b.h5");
  EXPECT_TRUE(testing::contents_of(dir_ / "a.h5") == testing::contents_of(dir_ / "b.h5"));
}

TEST_F(Folder, TheFingerprintIsOfTheModelAlone) {
  EXPECT_EQ(store::fingerprint(state_of(1, 2)), store::fingerprint(state_of(1, 3)));
  EXPECT_NE(store::fingerprint(state_of(0.0F)), store::fingerprint(state_of(-0.0F)));
}

TEST_F(Folder, AStateThatIsNotFiniteIsNeverSaved) {
  RunFolder folder(dir_.path(), log_);
  folder.begin({}, {}, false);
  folder.save(store::kCheckpointFile, state_of(1));
  folder.record_step(1, {});
  folder.save(store::kCheckpointFile, state_of(1, INFINITY));
  EXPECT_THAT([&] { folder.finish_saving(); }, throws_with<Failure>("step 1", "optimizer/moment"));
  EXPECT_EQ(store::Checkpoint::read(dir_ / store::kCheckpointFile).state, state_of(1));
}

TEST_F(Folder, OnlyAHigherScoreIsBetter) {
  RunFolder folder(dir_.path(), log_);
  folder.begin({.best_score = 0.5}, {}, false);
  EXPECT_FALSE(folder.record_evaluation({}, 0.5));
  EXPECT_TRUE(folder.record_evaluation({}, 0.7));
  EXPECT_FALSE(folder.record_evaluation({}, 0.6));
}

TEST_F(Folder, ADamagedCheckpointNeverDisplacesTheSoundOne) {
  store::Checkpoint{.state = state_of(1)}.encode().save(dir_ / "checkpoint.previous.h5");
  dir_.write(store::kCheckpointFile, "half a file");
  RunFolder folder(dir_.path(), log_);
  folder.begin(folder.read_checkpoint().value_or(store::Checkpoint()), {}, false);
  folder.save(store::kCheckpointFile, state_of(2));
  folder.finish_saving();
  EXPECT_EQ(store::Checkpoint::read(dir_ / "checkpoint.previous.h5").state, state_of(1));
  EXPECT_EQ(testing::contents_of(dir_ / "checkpoint.damaged.h5"), "half a file");
}

TEST_F(Folder, ANewerFormatIsNotTakenForDamage) {
  io::Hdf5Writer file = store::Checkpoint{.state = state_of(1)}.encode();
  file.save(dir_ / "checkpoint.previous.h5");
  io::Hdf5Writer newer = store::Checkpoint{.state = state_of(2)}.encode();
  newer.set_attribute("/", "format_version", store::kFormatVersion + 1);
  newer.save(dir_ / store::kCheckpointFile);
  EXPECT_THAT([&] { RunFolder(dir_.path(), log_).read_checkpoint(); },
              throws_with<BadInput>("Update Lockstep"));
}

TEST_F(Folder, ABestModelWithoutItsCheckpointIsNotOverwritten) {
  dir_.write(store::kBestFile, "a week's work");
  EXPECT_THAT([&] { RunFolder(dir_.path(), log_).read_checkpoint(); },
              throws_with<BadInput>("best.h5", "--restart"));
}

TEST_F(Folder, AFileOfAnotherIsNotOverwrittenWhateverElseIsThere) {
  for (const char* name :
       {"results.h5", "recipe.yaml", "report.html", "pictures.h5", "detections.json"}) {
    const fs::path file = dir_.write(name, "mine");
    EXPECT_THAT([&] { RunFolder(dir_.path(), log_).read_checkpoint(); },
                throws_with<BadInput>(name, "--restart"));
    fs::remove(file);
  }
  store::encode_results("evaluation", {}, {}).save(dir_ / store::kResultsFile);
  EXPECT_THROW(RunFolder(dir_.path(), log_).read_checkpoint(), BadInput);
  store::Checkpoint{.state = state_of(1)}.encode().save(dir_ / store::kCheckpointFile);
  EXPECT_THAT([&] { RunFolder(dir_.path(), log_).read_checkpoint(); },
              throws_with<BadInput>("results.h5", "Move it away"));
  // Its own, though damaged.
  store::encode_results("training", {}, {}).save(dir_ / store::kResultsFile);
  fs::resize_file(dir_ / store::kResultsFile, 600);
  EXPECT_TRUE(RunFolder(dir_.path(), log_).read_checkpoint());
}

TEST_F(Folder, ResultsOutliveTheirCheckpointsUnlessNothingWasEverSaved) {
  store::encode_results("training", {.step = 3}, {.status = store::Status::failed})
      .save(dir_ / store::kResultsFile);
  EXPECT_FALSE(RunFolder(dir_.path(), log_).read_checkpoint());
  store::encode_results("training", {.step = 40, .fingerprint = "f"},
                        {.status = store::Status::done})
      .save(dir_ / store::kResultsFile);
  EXPECT_THAT([&] { RunFolder(dir_.path(), log_).read_checkpoint(); },
              throws_with<BadInput>("up to step 40", "--restart"));
}

TEST_F(Folder, AnEditedRecipeIsKept) {
  const auto resume = [&] {
    RunFolder(dir_.path(), log_).begin({.history = {.recipe = "task: reid\n"}}, {}, false);
  };
  resume();
  resume();
  EXPECT_FALSE(fs::exists(dir_ / "earlier-1"));
  dir_.write("recipe.yaml", "task: reid  # my note\n");
  resume();
  EXPECT_THAT(testing::contents_of(dir_ / "earlier-1/recipe.yaml"), HasSubstr("my note"));
}

TEST_F(Folder, AKeptExactRunNeverTakesAnothersPlaceAndMovesWithItsRun) {
  const auto give_up_exactness = [&](float value) {
    store::Checkpoint{.history = {.step = 3, .exact = true}, .state = state_of(value)}
        .encode()
        .save(dir_ / store::kCheckpointFile);
    RunFolder folder(dir_.path(), log_);
    store::Checkpoint start = folder.read_checkpoint().value_or(store::Checkpoint());
    start.history.exact = false;
    folder.begin(std::move(start), {}, false);
  };
  const auto kept = [&](const std::string& name) {
    return store::Checkpoint::read(dir_ / name / store::kCheckpointFile).state;
  };
  for (const float value : {1.0F, 1.0F, 2.0F}) give_up_exactness(value);
  EXPECT_EQ(kept("exact-step-3"), state_of(1));
  EXPECT_EQ(kept("exact-step-3-2"), state_of(2));

  // The user has gone on in the first, which is now a run of its own.
  dir_.write("exact-step-3/log.txt", "went on");
  RunFolder(dir_.path(), log_).begin({}, {}, true);
  EXPECT_EQ(kept("exact-step-3"), state_of(1));
  EXPECT_EQ(kept("earlier-1/exact-step-3-2"), state_of(2));
  EXPECT_FALSE(fs::exists(dir_ / "exact-step-3-2"));
}

TEST_F(Folder, AJobThatLostItsClaimWritesNothing) {
  RunFolder folder(dir_.path(), log_);
  folder.begin({}, {}, false);
  log_.info("before");
  remove_leases();
  log_.info("after");
  folder.save(store::kCheckpointFile, state_of(1));
  EXPECT_THAT([&] { folder.end(store::Status::done); }, throws_with<Failure>("lost its claim"));
  folder.end_in_failure("lost");
  EXPECT_FALSE(fs::exists(dir_ / store::kCheckpointFile));
  EXPECT_EQ(io::Hdf5Reader(dir_ / store::kResultsFile).attribute<std::string>("/", "status"),
            "running");
  EXPECT_THAT(testing::contents_of(dir_ / "log.txt"),
              AllOf(HasSubstr("before"), Not(HasSubstr("after"))));
}

TEST_F(Folder, AnotherHostsClaimHoldsWhileItIsRenewed) {
  const fs::path lease = dir_.write(kForeignLease, "");
  std::atomic<bool> alive = true;
  const auto renewing = std::async(std::launch::async, [&] {
    for (; alive; std::this_thread::sleep_for(20ms))
      fs::last_write_time(lease, fs::file_time_type::clock::now());
  });
  EXPECT_THAT([&] { io::FolderLease(dir_.path(), {}); },
              throws_with<BadInput>("process 42 on node9"));
  alive = false;
  renewing.wait();
  const io::FolderLease request(dir_.path(), {.expiry = 300ms});
  EXPECT_FALSE(fs::exists(lease));
}

TEST_F(Folder, AnExpiredClaimIsNotWaitedFor) {
  fs::last_write_time(dir_.write(kForeignLease, ""), fs::file_time_type::clock::now() - 25h);
  EXPECT_TRUE(io::FolderLease(dir_.path(), {.expiry = 24h}).renew());
}

TEST_F(Folder, JobsThatComeAtOnceNeverOverlap) {
  const auto take_turn = [&] {
    const io::FolderLease lease(dir_.path(), {.grace = 1h});
    const bool alone = fs::create_directory(dir_ / "inside");
    std::this_thread::sleep_for(20ms);
    return alone && fs::remove(dir_ / "inside") && lease.renew();
  };
  std::vector<pid_t> jobs(6);
  for (pid_t& job : jobs) {
    job = fork();
    if (job == 0) _exit(take_turn() ? 0 : 1);
  }
  for (const pid_t job : jobs) {
    int status = -1;
    waitpid(job, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

TEST_F(Folder, AnotherPlatformCostsExactnessForGood) {
  log_.copy_to(dir_ / "log.txt", [] { return true; });
  const store::Facts first = {{"build", "1"}, {"cuDNN", "9.1"}};
  store::Checkpoint checkpoint{.environment = {.platform = first}};
  resume_on_platform(checkpoint, first, log_);
  EXPECT_TRUE(checkpoint.history.exact);
  resume_on_platform(checkpoint, {{"build", "1"}}, log_);
  EXPECT_FALSE(checkpoint.history.exact);
  EXPECT_THAT(testing::contents_of(dir_ / "log.txt"), HasSubstr("cuDNN: 9.1 -> (none)"));
  resume_on_platform(checkpoint, first, log_);
  EXPECT_FALSE(checkpoint.history.exact);
}

TEST_F(Folder, AcceptedChangesStayExactOnlyIfThePastIsTheSame) {
  const auto exact_after = [&](const std::string& change) {
    const std::string yaml = "task: reid\nsteps: 10\noptimizer.lr: 0.5";
    store::Checkpoint checkpoint{.history = {.step = 2, .recipe = yaml}};
    for (const Index step : {1, 2}) checkpoint.history.train.append(step, {{"lr", 0.5}});
    const config::Recipe recipe = parse_recipe(yaml, "test", {change});
    const Schedule schedule(recipe, 1000);
    EXPECT_NE(resume_with_recipe(checkpoint, "run", {&recipe, &schedule, {}, true}, log_),
              Change::none);
    return checkpoint.history.exact;
  };
  EXPECT_TRUE(exact_after("steps=20"));
  EXPECT_TRUE(exact_after("checkpoint_every=5"));
  EXPECT_FALSE(exact_after("schedule.kind=cosine"));
  EXPECT_FALSE(exact_after("seed=1"));
  EXPECT_THAT([&] { exact_after("steps=1"); }, throws_with<BadInput>("beyond"));
}

TEST(Words, ControlCharactersAreSpeltOut) {
  EXPECT_EQ(printable("a\x1b[2J\r\n\xc2\x9b"
                      "é§"),
            "a\\x1b[2J\\x0d\n\\x9bé§");
}

}  // namespace
}  // namespace lockstep::run
