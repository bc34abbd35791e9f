// What a score is of, and that it says so.

#include "cli/workspace.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// Eight classes, with 48 images in train and 24 in val.
class Scores : public Workspace {
 protected:
  explicit Scores(const std::string& task = "classify") : Workspace(task) {}

  /// Split, images, and how many of them were trained on.
  std::string scored(const std::string& file, const std::string& prefix = "eval") const {
    const io::Hdf5Reader results = open(file);
    return fmt::format("{} {} {}", results.attribute<std::string>("/", prefix + "_split"),
                       results.attribute<Index>("/", prefix + "_images"),
                       results.attribute<Index>("/", prefix + "_trained_on"));
  }
  std::vector<double> column(const std::string& file, const std::string& name) const {
    return open(file).read_array<double>(name);
  }
  void copy(const std::string& from, const std::string& to) const {
    fs::copy(dir_ / from, dir_ / to, fs::copy_options::recursive);
  }
  /// Five new images of each class; those from the `wrong`-th on look like the next class.
  void write_exam(const std::string& folder, int wrong) const {
    for (int label = 0; label < 8; ++label) {
      for (int i = 0; i < 5; ++i) {
        write_image(dir_ / fmt::format("{}/class{:02}/{}.ppm", folder, label, i), {},
                    i < wrong ? label : (label + 1) % 8, 100 + i);
      }
    }
  }
};

TEST_F(Scores, AFolderWithoutSplitsIsScoredWhole) {
  ASSERT_THAT(train("run", set({"steps=60", "eval_every=60"})), succeeds({"top1 1.0000"}));
  write_exam("exam", 3);
  const Words exam{"eval", "run", "--data", "exam", "--out", "e.h5", "--threads", "1"};
  for (const int ranks : {0, 2}) {
    ASSERT_THAT(lockstep(exam, {.ranks = ranks}), succeeds({"top1 0.6000  on all (40 images)"}));
    EXPECT_EQ(scored("e.h5"), "all 40 0");
  }
  ASSERT_THAT(lockstep(exam + set({"eval.split=val"})), succeeds({"on val (", "earlier-1"}));
  EXPECT_LT(open("e.h5").attribute<Index>("/", "eval_images"), 10);
}

TEST_F(Scores, AModelKnowsItsTrainingImagesInAnyDataset) {
  ASSERT_THAT(train("first"), succeeds({"on val (24 images)"}));
  EXPECT_THAT(lockstep(evaluating("first", "train.h5") + set({"eval.split=train"})),
              succeeds({"on train (48 images, all of them training images)"}));
  fs::rename(dir_ / "data/train/class00/0000.ppm", dir_ / "data/val/class00/moved.ppm");
  const std::string label = "on val (25 images, 1 of them training images)";
  EXPECT_THAT(lockstep(evaluating("first", "moved.h5")), succeeds({label}));
  EXPECT_EQ(scored("moved.h5"), "val 25 1");
  EXPECT_THAT(train("tuned", set({"model.weights=first"})), succeeds({label}));
  EXPECT_THAT(train("first", set({"steps=11"}) + Words{"--accept-changes"}), succeeds({label}));
}

TEST_F(Scores, AnExportKnowsItsTrainingImages) {
  ASSERT_THAT(train("first"), succeeds());
  ASSERT_THAT(lockstep({"export", "first", "--out", "a.safetensors"}), succeeds());
  ASSERT_THAT(lockstep(Words{"export", "recipe.yaml", "--out", "b.safetensors"} +
                       set({"model.weights=a.safetensors"})),
              succeeds());
  fs::rename(dir_ / "data/train/class00/0000.ppm", dir_ / "data/val/class00/moved.ppm");
  const Words weights = set({"model.weights=b.safetensors"});
  const auto evaluated = [&] {
    EXPECT_THAT(lockstep(evaluating("recipe.yaml", "e.h5") + weights), succeeds());
    return scored("e.h5");
  };
  EXPECT_EQ(evaluated(), "val 25 1");
  EXPECT_THAT(train("tuned", weights), succeeds({"25 images, 1 of them training images"}));

  std::string bytes = contents_of(dir_ / "b.safetensors");
  const auto hide = [&](const std::string& key) {
    bytes.at(bytes.find('"' + key + '"') + 1) = '_';
    write_bytes(dir_ / "b.safetensors", bytes);
  };
  hide("training_images");
  hide("training_images_complete");
  EXPECT_EQ(evaluated(), "val 25 -1") << "as Lockstep 0.1.0 exported it";
  hide("peer");
  EXPECT_EQ(evaluated(), "val 25 0") << "as another program wrote it";
}

TEST_F(Scores, AStoppedRunKeepsItsShardsInTheCacheUntilItIsDone) {
  const Words cache{"--cache-dir", "cache"};
  copy("data/val/class03", "data/train/class03");
  ASSERT_THAT(train("run", cache + Words{"--stop-after", "3", "--stage", "local"}), succeeds());
  const fs::path shards = fs::canonical(*fs::directory_iterator(dir_ / "cache"));
  int added = 0;
  const auto add_image = [&] {
    ++added;
    write_image(dir_ / fmt::format("data/train/class00/new{}.ppm", added), {}, 0, 200 + added);
  };
  while (added < 4) {
    add_image();
    ASSERT_THAT(train("run", cache), fails_with(2, {"give --data its shards: " + shards.string()}));
  }
  ASSERT_THAT(
      lockstep({"train", "recipe.yaml", "--data", shards, "--out", "run", "--threads", "1"}),
      succeeds({"Resuming after step 3", "Done"}));
  while (added < 7) {
    add_image();
    ASSERT_THAT(lockstep(Words{"plan", "recipe.yaml", "--data", "data"} + cache), succeeds());
  }
  EXPECT_FALSE(fs::exists(shards));
}

TEST_F(Scores, OverlapIsNotTrainedOnUnlessTheRecipeAsks) {
  ASSERT_THAT(train("clean"), succeeds());
  copy("data/val/class03", "data/train/class03");
  ASSERT_THAT(train("run", {"--stop-after", "3"}), succeeds({"left out of training: 3"}));
  ASSERT_THAT(train("run", {}, 2), succeeds({"Resuming", "on 48 images"}));
  EXPECT_TRUE(identical("run", "clean"));
  EXPECT_EQ(scored("run/results.h5"), "val 24 0");

  ASSERT_THAT(train("asked", set({"data.keep_overlap=true"})), succeeds({"on 51 images"}));
  EXPECT_EQ(scored("asked/results.h5"), "val 24 3");
}

TEST_F(Scores, OnTrainingImagesAreLabelledWhereverTheyAreShown) {
  fs::remove_all(dir_ / "data/val");
  copy("data/train", "data/val");
  const std::string label = "on val (48 images, all of them training images)";
  const std::vector<Words> commands{
      training("run"),           training("run"),
      {"status", "run"},         {"diff", "run", "run"},
      evaluating("run", "e.h5"), {"export", "run", "--out", "model.safetensors"}};
  for (const Words& command : commands) {
    const Outcome outcome = lockstep(command);
    ASSERT_THAT(outcome, succeeds({label}));
    std::istringstream lines(outcome.out);
    for (std::string line; std::getline(lines, line);) {
      if (!::testing::Value(line, ContainsRegex("top1 [01]\\."))) continue;
      EXPECT_THAT(line, HasSubstr(label));
    }
  }
  EXPECT_THAT(lockstep({"status", "run", "--json"}), succeeds({R"("eval_trained_on": 48)"}));
  EXPECT_THAT(contents_of(dir_ / "run/report.html"), HasSubstr("The scores are " + label));
  std::string events;
  for (const fs::path& file : fs::directory_iterator(dir_ / "run")) {
    if (file.extension() == ".lockstep") events += contents_of(file);
  }
  EXPECT_THAT(events, AllOf(HasSubstr("eval_on_training_images/top1"), Not(HasSubstr("eval/"))));
}

TEST_F(Scores, ValChoosesAndTestIsScoredOnceWithTheBest) {
  write_exam("data/test", 2);
  const Words longer = set({"steps=80", "eval_every=20"});
  ASSERT_THAT(train("run", longer + Words{"--stop-after", "30"}),
              succeeds({"best.h5 is chosen on val (24 images)"}));
  EXPECT_FALSE(open("run/results.h5").contains("test"));
  ASSERT_THAT(train("run", longer, 2), succeeds({"top1 0.4000  on test (40 images)"}));
  EXPECT_THAT(train("run", longer), succeeds({"already done"}));

  const auto best = open("run/best.h5").attribute<Index>("/", "step");
  ASSERT_LT(best, 80);
  EXPECT_THAT(open("run/results.h5").read_array<Index>("test/step"), ElementsAre(best));
  EXPECT_THAT(column("run/results.h5", "test/top1"), ElementsAre(0.4));
  EXPECT_EQ(scored("run/results.h5"), "val 24 0");
  EXPECT_EQ(scored("run/results.h5", "test"), "test 40 0");
  EXPECT_THAT(lockstep({"status", "run"}), succeeds({"top1 0.4000  on test (40 images)"}));
  EXPECT_THAT(lockstep(evaluating("run", "e.h5") + set({"eval.split=test"})),
              succeeds({"top1 0.4000  on test (40 images)"}));
}

TEST_F(Scores, TheFinalTestLeavesOutTheImagesOfVal) {
  copy("data/val", "data/test");
  ASSERT_THAT(train("same"), succeeds({"will not be scored: all its images are in val too"}));
  EXPECT_FALSE(open("same/results.h5").contains("test"));
  const Words testing = set({"eval.split=test"});
  EXPECT_THAT(lockstep(evaluating("same", "e.h5") + testing), fails_with(2, {"eval.split=val"}));
  write_exam("data/test", 5);
  ASSERT_THAT(train("run"), succeeds({"left out of the final test: 24"}));
  EXPECT_EQ(scored("run/results.h5", "test"), "test 40 0");
  ASSERT_THAT(lockstep(evaluating("run", "e.h5") + testing), succeeds({"left out: 24"}));
  EXPECT_EQ(scored("e.h5"), "test 40 0");
  EXPECT_EQ(column("e.h5", "eval/top1"), column("run/results.h5", "test/top1"));
}

struct ReidCopies : Scores {
  ReidCopies() : Scores("reid") {}
};

TEST_F(ReidCopies, AQueryIsNotMatchedWithItself) {
  ASSERT_THAT(train("run", set({"steps=1"})), succeeds());
  // The query of a stranger, whose only match would be a copy.
  write_image(dir_ / "data/query/0099_c1s1_000000_00.jpg", {}, 99, 0);
  copy("data/query/0099_c1s1_000000_00.jpg", "data/bounding_box_test/0099_c1s1_000000_00.jpg");
  // And one that is easily taken for another person, so that the scores are not perfect.
  write_image(dir_ / "data/query/0009_c1s1_000050_00.jpg", {}, 10, 50);
  ASSERT_THAT(lockstep(evaluating("run", "own.h5")), succeeds());
  fs::rename(dir_ / "data/bounding_box_test/0099_c1s1_000000_00.jpg",
             dir_ / "data/bounding_box_test/0099_c2s1_000000_00.jpg");
  ASSERT_THAT(lockstep(evaluating("run", "other.h5")), succeeds());
  EXPECT_LT(column("own.h5", "eval/mAP").at(0), 1);
  EXPECT_EQ(column("other.h5", "eval/mAP"), column("own.h5", "eval/mAP"));
}

TEST_F(ReidCopies, ScoresAreLabelledIfCopiesAreTheOnlyMatches) {
  const Outcome trained = train("run", set({"steps=1"}));
  ASSERT_THAT(trained, succeeds({"mAP"}));
  EXPECT_THAT(trained.out, ::testing::Not(::testing::HasSubstr("matches_that_are_copies")));
  fs::remove_all(dir_ / "data/query");
  fs::remove_all(dir_ / "data/bounding_box_test");
  write_image(dir_ / "data/query/0099_c1s1_000000_00.jpg", {}, 99, 0);
  write_image(dir_ / "data/bounding_box_test/0098_c2s1_000000_00.jpg", {}, 98, 0);
  copy("data/query/0099_c1s1_000000_00.jpg", "data/bounding_box_test/0099_c2s1_000000_00.jpg");
  EXPECT_THAT(lockstep(evaluating("run", "copies.h5")),
              succeeds({"matches_that_are_copies 1.0000"}));
}

TEST_F(Scores, ATestSplitThatChoosesIsNamed) {
  fs::rename(dir_ / "data/val", dir_ / "data/test");
  ASSERT_THAT(train("run"), succeeds({"best.h5 is chosen on test (24 images)"}));
  EXPECT_EQ(scored("run/results.h5"), "test 24 0");
  EXPECT_EQ(scored("run/best.h5"), "test 24 0");
  EXPECT_FALSE(open("run/results.h5").contains("test"));
}

TEST_F(Scores, WhatPackingFoundIsSaidInEveryRun) {
  dir_.write("data/train/class00/broken.png", "no image");
  copy("data/val/class03", "data/train/class03");
  const Words brief = set({"steps=3"}) + Words{"--skip-bad"};
  ASSERT_THAT(train("first", brief), succeeds({"Packed"}));
  ASSERT_THAT(train("cached", brief), AllOf(succeeds(), Not(succeeds({"Packed"}))));
  ASSERT_THAT(lockstep({"pack", "data", "--out", "shards", "--skip-bad"}),
              succeeds({"in train too: 3"}));
  ASSERT_THAT(lockstep(Words{"train", "recipe.yaml", "--data", "shards", "--out", "packed",
                             "--threads", "1"} +
                       set({"steps=3"})),
              succeeds());
  for (const std::string run : {"first", "cached", "packed"}) {
    EXPECT_THAT(contents_of(dir_ / run / "log.txt"),
                AllOf(ContainsRegex("skipped [^\n]*broken.png"), HasSubstr("in train too: 3")))
        << run;
  }
}

class IdentityScores : public Scores {
 protected:
  IdentityScores() : Scores("reid") {}
};

TEST_F(IdentityScores, CombineAllDoesNotTrainOnWhatIsScored) {
  ASSERT_THAT(train("run", set({"data.combine_all=true"})),
              succeeds({"on 48 images", "best.h5 is chosen on test (32 images)"}));
  ASSERT_THAT(train("asked", set({"data.combine_all=true", "data.keep_overlap=true"})),
              succeeds({"on 80 images", "on test (32 images, all of them training images)"}));
  EXPECT_THAT(lockstep(evaluating("run", "e.h5") + set({"eval.split=train"})),
              succeeds({"on train (80 images, 48 of them training images)"}));
}

/// Images of 13 x 13 white squares, and a one-layer network that finds exactly those.
class CrowdedImages : public Scores {
 protected:
  static constexpr int kSide = 208;
  static constexpr int kCell = 8;

  CrowdedImages() {
    fs::remove_all(dir_ / "data");
    write_split("train", 0);
    write_split("val", 1);
    dir_.write("net.cfg",
               "[net]\nbatch=2\nwidth=208\nheight=208\nchannels=3\nmax_batches=1\n"
               "[convolutional]\nfilters=6\nsize=8\nstride=8\nactivation=linear\n"
               "[yolo]\nmask=0\nanchors=8,8\nclasses=1\nnum=1\n");
    // Darknet's header, the biases, and the filters, of which only objectness sees the image.
    constexpr int kFilter = 3 * kCell * kCell;
    std::vector<float> numbers{0, 0, 0, 0, -10, 10};
    for (int i = 0; i < 6 * kFilter; ++i) numbers.push_back(i / kFilter == 4 ? 20.0F / kFilter : 0);
    const std::vector<std::int32_t> header{0, 2, 5, 0, 0};
    dir_.write("net.weights", bytes_of(header) + bytes_of(numbers));
  }

  Outcome with_weights(const Words& arguments) const {
    return lockstep(arguments + set({"model.weights=net.weights"}));
  }

 private:
  template <class T>
  static std::string bytes_of(const std::vector<T>& values) {
    return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
  }

  void write_split(const std::string& split, int first) const {
    std::string pixels(std::size_t{3} * kSide * kSide, 0);
    for (int i = 0; i < std::ssize(pixels); ++i) {
      const bool lit = i / 3 / kSide / kCell % 2 == first && i / 3 % kSide / kCell % 2 == first;
      pixels[i] = static_cast<char>(lit ? 255 : 0);
    }
    std::string boxes;
    for (int id = 0; id < 169; ++id) {
      boxes += fmt::format(
          R"({}{{"id": {}, "image_id": 1, "category_id": 1, "bbox": [{}, {}, 8, 8]}})",
          id == 0 ? "" : ",", id, (id % 13 * 2 + first) * kCell, (id / 13 * 2 + first) * kCell);
    }
    dir_.write("data/" + split + "/1.ppm", "P6\n208 208\n255\n" + pixels);
    dir_.write("data/" + split + "/_annotations.coco.json",
               R"({"images": [{"id": 1, "file_name": "1.ppm"}],
                   "categories": [{"id": 1, "name": "cell"}], "annotations": [)" +
                   boxes + "]}");
  }
};

TEST_F(CrowdedImages, PerfectBoxesScoreOneThoughAnIdIsZero) {
  ASSERT_THAT(with_weights(evaluating("net.cfg", "e.h5")), succeeds());
  for (const std::string metric : {"AP", "AP50", "AR"}) {
    EXPECT_NEAR(column("e.h5", "eval/" + metric).at(0), 1, 1e-9) << metric;
  }
  ASSERT_THAT(with_weights(evaluating("net.cfg", "voc.h5") + set({"eval.metric=voc"})), succeeds());
  EXPECT_NEAR(column("voc.h5", "eval/mAP").at(0), 1, 1e-9);
  EXPECT_NEAR(column("e.h5", "eval/AR100").at(0), 100.0 / 169, 1e-9);

  ASSERT_THAT(with_weights(evaluating("net.cfg", "capped.h5") + set({"nms.keep=100"})),
              succeeds({"more than the 100 boxes of nms.keep: 1"}));
  EXPECT_NEAR(column("capped.h5", "eval/AP").at(0), 0.594, 1e-3);
}

TEST_F(CrowdedImages, EveryBoxIsPredicted) {
  ASSERT_THAT(with_weights({"predict", "net.cfg", "data/val/1.ppm", "--out", "found",
                            "--no-pictures", "--threads", "1"}),
              succeeds());
  EXPECT_EQ(open("found/predictions.h5").read("found/box").shape, (Shape{169, 4}));
}

TEST_F(CrowdedImages, EvalTakesALabelledTestBeforeADrawnVal) {
  fs::remove_all(dir_ / "data");
  write_yolo(dir_ / "data", {.train = 30, .val = 7});
  dir_.write("data/data.yaml", "train: images/train\ntest: images/val\nnames: [a, b, c]\n");
  dir_.write("net.cfg",
             "[net]\nbatch=2\nwidth=32\nheight=32\nchannels=3\nmax_batches=1\n"
             "[convolutional]\nfilters=8\nsize=8\nstride=8\nactivation=linear\n"
             "[yolo]\nmask=0\nanchors=8,8\nclasses=3\nnum=1\n");
  ASSERT_THAT(lockstep({"train", "net.cfg", "--data", "data", "--out", "run", "--threads", "1"}),
              succeeds({"best.h5 is chosen on val (4 images)"}));
  ASSERT_THAT(lockstep(evaluating("run", "test.h5")), succeeds());
  EXPECT_EQ(scored("test.h5"), "test 7 0");
  ASSERT_THAT(lockstep(evaluating("run", "val.h5") + set({"eval.split=val"})), succeeds());
  EXPECT_EQ(scored("val.h5"), "val 4 0");
  for (const fs::path& file : fs::directory_iterator(dir_ / "data/labels/val"))
    write_bytes(file, "");
  ASSERT_THAT(lockstep(evaluating("run", "unlabelled.h5")), succeeds());
  EXPECT_EQ(scored("unlabelled.h5"), "val 4 0");
}

// A box that is left out counts as background, which these weights contradict.
TEST_F(CrowdedImages, EveryBoxIsTrainedOn) {
  const auto first_loss = [&](const std::string& run, const Words& more) {
    EXPECT_THAT(
        with_weights(Words{"train", "net.cfg", "--data", "data", "--out", run, "--threads", "1"} +
                     set({"augment.flip=0", "augment.jitter=0", "augment.mosaic=1"}) + more),
        succeeds());
    return column(run + "/results.h5", "train/loss").at(0);
  };
  const double loss = first_loss("run", {});
  EXPECT_DOUBLE_EQ(loss, first_loss("roomy", set({"augment.max_boxes=1000"})));
  EXPECT_NE(loss, first_loss("capped", set({"augment.max_boxes=100"})));
}

using ClosedSet = Workspace;

TEST_F(ClosedSet, IsLabelledSinceNoIdentityWouldBeLeftToTrainOn) {
  for (int identity = 1; identity <= 8; ++identity) {
    write_image(dir_ / fmt::format("data/bounding_box_test/{:04}_c1s1_000099_00.jpg", identity), {},
                identity, 99);
  }
  ASSERT_THAT(train("run"), succeeds({"on test of training identities (40 images)"}));
  EXPECT_EQ(result<std::string>("run", "eval_split"), "test of training identities");
}

}  // namespace
}  // namespace lockstep::testing
