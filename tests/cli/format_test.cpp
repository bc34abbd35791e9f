// The files of format version 1, which the first release wrote once. See their README.

#include <regex>

#include "lockstep/data/dataset.hpp"

#include "cli/workspace.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

auto without_notices() {
  return Not(HasSubstr("class=\"notice"));
}

class FormatVersion1 : public Workspace {
 protected:
  FormatVersion1() {
    for (const fs::path& folder : {fs::path(LOCKSTEP_SOURCE_DIR "/tests/samples/format-1"),
                                   fs::path(LOCKSTEP_PROGRAM).replace_filename("tests/format-1")}) {
      fs::copy(folder, dir_ / "old", fs::copy_options::recursive);
    }
  }

  Outcome on_shards(const std::string& shards, const Words& arguments) const {
    return lockstep(arguments +
                    Words{"--data", "old/" + shards, "--threads", "1", "--device", "cpu"});
  }
  std::vector<double> column(const std::string& file, const std::string& name) const {
    return open(file).read_array<double>(name);
  }
};

TEST_F(FormatVersion1, IsOpened) {
  EXPECT_THAT(lockstep({"status", "old/run"}), succeeds({"stopped, step 40 of 44"}));
  EXPECT_THAT(lockstep({"diff", "old/run", "old/run/results.h5"}), succeeds({"identical"}));
  ASSERT_THAT(lockstep({"report", "old/run", "old/eval.h5"}), succeeds());
  EXPECT_THAT(contents_of(dir_ / "report.html"),
              AllOf(HasSubstr(R"(id="classes")"), HasSubstr(R"(id="predictions")"),
                    HasSubstr(R"(id="scales")"), HasSubstr(R"(id="time")"), without_notices()));
}

TEST_F(FormatVersion1, IsEvaluatedAsItWas) {
  ASSERT_THAT(on_shards("shards", {"eval", "old/run/checkpoint.h5", "--out", "eval.h5"}),
              succeeds({result<std::string>("old/run", "fingerprint")}));
  ASSERT_GT(column("old/eval.h5", "eval/AP50").at(0), 0.1);
  EXPECT_THAT(column("eval.h5", "per_class/AP50"),
              Pointwise(DoubleNear(0.01), column("old/eval.h5", "per_class/AP50")));
}

TEST_F(FormatVersion1, ARunKnowsItsDataByItsShardsAlone) {
  const auto shards = open("old/run/results.h5").attribute<std::string>("provenance", "dataset");
  ASSERT_FALSE(fs::exists(dir_.path() / shards));
  EXPECT_THAT(lockstep({"eval", "old/run"}), fails_with(2, {shards + " no longer exists"}));
  EXPECT_THAT(on_shards("shards", {"train", "old/run"}), succeeds({"Resuming after step 40"}));
}

// The losses after the first depend on the optimiser's state too.
TEST_F(FormatVersion1, IsResumedAsItWas) {
  ASSERT_THAT(on_shards("shards", {"train", "old/run/recipe.yaml", "--out", "old/run"}),
              succeeds({"Resuming after step 40", "another platform", "Done"}));
  for (const std::string library : {"oneDNN", "OpenCV", "libjpeg"}) {
    EXPECT_NE(open("old/run/checkpoint.h5").attribute<std::string>("platform", library), "");
  }
  EXPECT_THAT(column("old/run/results.h5", "train/loss"),
              Pointwise(DoubleNear(1e-3), column("old/finished.h5", "train/loss")));
}

TEST_F(FormatVersion1, EachCheckpointGivesItsFigures) {
  struct Stored {
    std::string task;
    std::string file;
    std::string fingerprint;
    std::map<std::string, double> figures;
  };
  const std::vector<Stored> checkpoints{
      {"classify", "stopped/checkpoint.h5", "ddcd6ec5e0e044a4007a0d1c5e1706c0", {{"top1", 1}}},
      {"classify", "done/checkpoint.h5", "7f3bd8846f279ecfc229c6dc3de8ebbb", {{"top1", 1}}},
      {"classify", "done/best.h5", "8f5680bf2c5a648a0125503773be67c7", {{"top1", 1}}},
      {"detect",
       "stopped/checkpoint.h5",
       "bc700080ce9856126c46f1d660dc840e",
       {{"AP", 0.3258}, {"AP50", 0.8474}}},
      {"detect",
       "done/checkpoint.h5",
       "bd133e6b0e27f8d895ba6f4889d48856",
       {{"AP", 0.4220}, {"AP50", 0.9880}}},
      {"detect",
       "done/best.h5",
       "bd133e6b0e27f8d895ba6f4889d48856",
       {{"AP", 0.4220}, {"AP50", 0.9880}}}};
  for (int number = 0; const auto& [task, file, fingerprint, figures] : checkpoints) {
    const std::string model = fmt::format("old/{}-{}", task, file);
    const std::string out = fmt::format("eval-{}.h5", ++number);
    SCOPED_TRACE(model);
    ASSERT_THAT(on_shards(task + "-shards", {"eval", model, "--out", out}),
                succeeds({fingerprint}));
    for (const auto& [metric, figure] : figures)
      EXPECT_NEAR(column(out, "eval/" + metric).at(0), figure, 1e-4) << metric;
  }
}

TEST_F(FormatVersion1, EachRunIsReportedAndExported) {
  for (const std::string task : {"classify", "detect"}) {
    for (const std::string status : {"stopped", "done"}) {
      const std::string run = fmt::format("old/{}-{}", task, status);
      SCOPED_TRACE(run);
      EXPECT_THAT(lockstep({"status", run}), succeeds({": " + status}));
      ASSERT_THAT(lockstep({"report", run}), succeeds());
      EXPECT_THAT(contents_of(dir_ / run / "report.html"),
                  AllOf(HasSubstr("badge " + status), without_notices()));
      ASSERT_THAT(lockstep({"export", run + "/checkpoint.h5", "--out", run + ".onnx"}), succeeds());
      EXPECT_THAT(contents_of(dir_ / (run + ".onnx")),
                  HasSubstr(result<std::string>(run, "fingerprint")));
    }
  }
}

TEST_F(FormatVersion1, AFinishedRunIsLeftAlone) {
  for (const std::string task : {"classify", "detect"}) {
    const std::string run = fmt::format("old/{}-done", task);
    const auto before = snapshot(run);
    EXPECT_THAT(on_shards(task + "-shards", {"train", "old/" + task + ".yaml", "--out", run}),
                succeeds({"already done"}));
    EXPECT_EQ(snapshot(run), before);
  }
}

TEST_F(FormatVersion1, AStoppedRunEndsAsTheFinishedOneDid) {
  for (const std::string task : {"classify", "detect"}) {
    const std::string run = fmt::format("old/{}-stopped", task);
    const std::string finished = fmt::format("old/{}-done/results.h5", task);
    SCOPED_TRACE(run);
    ASSERT_THAT(on_shards(task + "-shards", {"train", "old/" + task + ".yaml", "--out", run}),
                succeeds({"Resuming after step", "Done"}));
    EXPECT_THAT(column(run + "/results.h5", "train/loss"),
                Pointwise(DoubleNear(1e-3), column(finished, "train/loss")));
    EXPECT_EQ(column(run + "/results.h5", "eval/step"), column(finished, "eval/step"));
  }
}

TEST_F(FormatVersion1, ShardsKeepTheirHashes) {
  EXPECT_EQ(data::Dataset(dir_ / "old/classify-shards").without_overlap().hash(),
            "d1334c3dd6f1a5897a496b506694847b");
  EXPECT_EQ(data::Dataset(dir_ / "old/detect-shards").without_overlap().hash(),
            "78a5cdd794af067e8f89fe3cae94c4d1");
}

TEST_F(FormatVersion1, ARunWithOverlapGoesOnAsItBeganAndSaysSo) {
  const Words resume{"train", "old/overlap/recipe.yaml", "--out", "old/overlap/run"};
  const std::string label = "on val (4 images, 2 of them training images)";
  ASSERT_THAT(
      on_shards("overlap/shards", resume + Words{"--stop-after", "4"}),
      succeeds({"Resuming after step 3", "on 6 images", label + "  in old/overlap/run/best"}));
  // The second time, the checkpoint is one of this release.
  ASSERT_THAT(on_shards("overlap/shards", resume), succeeds({"on 6 images", label, "Done"}));
  EXPECT_NEAR(column("old/overlap/run/results.h5", "eval/AP").back(), 0.3122, 1e-4);
  EXPECT_EQ(result<Index>("old/overlap/run", "eval_trained_on"), 2);
}

TEST_F(FormatVersion1, AModelIsNotTakenToBeNewToAnyImages) {
  const Words evaluate{"eval", "old/overlap/run", "--out", "e.h5"};
  EXPECT_THAT(on_shards("overlap/shards", evaluate),
              succeeds({"on val (4 images, 2 of them training images)"}));

  write_coco(dir_ / "old/raw", {.train = 40, .val = 0});
  for (const fs::path& file : fs::directory_iterator(dir_ / "old/raw/annotations")) {
    write_bytes(file, std::regex_replace(contents_of(file), std::regex("mint"), "red"));
  }
  const Words resume{"train", "old/run/recipe.yaml", "--out", "old/run"};
  const std::string doubt = "images, which may be training images)";
  EXPECT_THAT(on_shards("raw", {"eval", "old/run", "--out", "raw.h5"}), succeeds({doubt}));
  EXPECT_THAT(on_shards("raw", resume), fails_with(2, {"give --data its shards: /"}));
  EXPECT_THAT(on_shards("raw", resume + Words{"--accept-changes"}), succeeds({doubt, "Done"}));
  EXPECT_EQ(result<Index>("old/run", "eval_trained_on"), -1);
}

TEST_F(FormatVersion1, AStoppedRunsShardsStayInTheCache) {
  const fs::path entry = fs::canonical(dir_ / "old") / "cache/raw-0123456789abcdef";
  fs::create_directory(entry.parent_path());
  fs::rename(dir_ / "old/shards", entry);
  write_coco(dir_ / "old/raw", {.train = 40, .val = 0});
  EXPECT_THAT(on_shards("raw", {"train", "old/run/recipe.yaml", "--out", "old/run", "--cache-dir",
                                "old/cache"}),
              fails_with(2, {"give --data its shards: " + entry.string()}));
}

TEST_F(FormatVersion1, AModelIsEvaluatedWithoutTheOldLimitOnBoxes) {
  ASSERT_THAT(open("old/run/checkpoint.h5").attribute<std::string>("/", "recipe"),
              HasSubstr("keep: 100"));
  ASSERT_THAT(on_shards("shards", {"eval", "old/run", "--out", "e.h5"}), succeeds());
  EXPECT_THAT(open("e.h5").attribute<std::string>("/", "recipe"), Not(HasSubstr("keep: 100")));
}

}  // namespace
}  // namespace lockstep::testing
