#include <random>

#include <nlohmann/json.hpp>

#include "lockstep/io/image_encoding.hpp"

#include "cli/workspace.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using ::testing::ElementsAre;
using ::testing::SizeIs;

constexpr const char* kDetector = R"(
task: detect
batch: 4
steps: 2
image: {size: [32, 32], letterbox: true}
nms: {min_score: 0, keep: 7}
model:
  backbone: darknet
  layers:
    - convolutional filters=8 size=3 stride=8 pad=1 batch_normalize=1 activation=leaky
    - convolutional filters=8 activation=linear
    - yolo classes=3 num=1 mask=0 anchors=12,12
)";

constexpr const char* kReader = R"(
task: text
batch: 2
steps: 1
image: {size: [64, 64]}
model: {backbone: resnet18, width: 4, fpn_channels: 16, weights: none}
eval: {short_side: 0, max_pixels: 40000}
output: {threshold: 0, min_score: 0}
)";

/// A trained run "run" of one task, with images in `data`.
class Predict : public Workspace {
 protected:
  explicit Predict(const std::string& task = "detect")
      : Workspace(task == "reid" ? task : "classify") {
    if (task == "detect" || task == "text") {
      fs::remove_all(dir_ / "data");
      dir_.write("recipe.yaml", task == "text" ? kReader : kDetector);
    }
    if (task == "detect") write_coco(dir_ / "data", {.train = 4, .val = 35});
    if (task == "text") write_pages();
  }

  void SetUp() override { ASSERT_THAT(train("run"), succeeds()); }

  void write_pages() const {
    for (const std::string split : {"train", "val"}) {
      std::string list;
      for (int i = 0; i < 4; ++i) {
        const std::string name = fmt::format("{}/{}.ppm", split, i);
        write_image(dir_ / "data" / name, {.height = 70, .width = 60 + 40 * (i % 2)}, i, i);
        list += name + "\t[{\"points\": [[5, 5], [50, 5], [50, 30], [5, 30]]}]\n";
      }
      dir_.write("data/" + split + ".txt", list);
    }
  }

  Outcome predict(const Words& more, const std::string& out = "out", int ranks = 0) const {
    return lockstep(
        Words{"predict", "run", "--out", out, "--threads", ranks == 0 ? "2" : "1"} + more,
        {.ranks = ranks});
  }

  json read(const std::string& file = "out/predictions.json") const {
    return json::parse(contents_of(dir_ / file));
  }

  Words files_in_results() const {
    Words files;
    const json results = read();
    for (const json& image : results.at("images")) files.push_back(image.at("file"));
    return files;
  }

  void copy_image(const std::string& to) const {
    write_bytes(dir_ / to, contents_of(dir_ / "data/train/0001.ppm"));
  }

  /// Different images, of 100 x 150 pixels, that are named by their numbers.
  void write_jpegs(const std::string& folder, Range numbers) const {
    for (Index i = numbers.begin; i < numbers.end; ++i) {
      io::Image image{100, 150, std::vector<std::uint8_t>(100 * 150 * io::kChannels)};
      std::ranges::generate(image.pixels, std::minstd_rand(i + 1));
      write_bytes(dir_ / folder / fmt::format("{:03}.jpg", i), io::encode_jpeg(image));
    }
  }

  /// Cuts out some of a JPEG file's pixels, which only decoding shows.
  void damage(const std::string& file) const {
    write_bytes(dir_ / file, contents_of(dir_ / file).erase(2000, 9000));
  }

  /// How many JPEG files a job decodes.
  std::size_t decodes(const Words& more) const {
    dir_.write("decodes", "");
    EXPECT_THAT(lockstep(Words{"predict", "run", "--out", "out", "--threads", "1"} + more,
                         {.environment = {"LD_PRELOAD=" LOCKSTEP_NOTE_DECODES}}),
                succeeds());
    return fs::file_size(dir_ / "decodes");
  }

  /// Leaves the results in "out".
  void expect_same_on_three_ranks(const Words& arguments) const {
    ASSERT_THAT(predict(arguments), succeeds());
    fs::remove_all(dir_ / "cache/lockstep/galleries");
    ASSERT_THAT(predict(arguments, "three", 3), succeeds());
    EXPECT_THAT(snapshot("out"), SizeIs(2));
    EXPECT_EQ(snapshot("out"), snapshot("three"));
    EXPECT_THAT(snapshot("out/pictures"), SizeIs(read().at("images").size()));
    EXPECT_EQ(snapshot("out/pictures"), snapshot("three/pictures"));
  }

  double metric(const std::string& name, const Words& more = {}) const {
    EXPECT_THAT(lockstep(evaluating("run", "eval.h5") + more), succeeds());
    return open("eval.h5").read_array<double>("eval/" + name).at(0);
  }
};

struct PredictClasses : Predict {
  PredictClasses() : Predict("classify") {}
};
struct PredictMatches : Predict {
  PredictMatches() : Predict("reid") {}
};
struct PredictText : Predict {
  PredictText() : Predict("text") {}
};

TEST_F(Predict, FindsTheBoxesThatEvaluationScoresOnAnyRanks) {
  expect_same_on_three_ranks({"data/val", "--min-score", "0"});
  const json scored = read("run/detections.json");
  const json results = read();
  std::size_t next = 0;
  for (const json& image : results.at("images")) {
    for (const json& found : image.at("found")) {
      const json& expected = scored.at(next++);
      EXPECT_EQ(image.at("file"), fmt::format("data/val/{:04}.ppm", int{expected.at("image_id")}));
      EXPECT_EQ(results.at("class_ids").at(found.at("label").get<int>()),
                expected.at("category_id"));
      EXPECT_EQ(found.at("score").get<float>(), expected.at("score").get<float>());
      const std::vector<double> box = found.at("box");
      EXPECT_THAT(expected.at("bbox").get<std::vector<double>>(),
                  ::testing::Pointwise(::testing::DoubleNear(6e-4),
                                       {box[0], box[1], box[2] - box[0], box[3] - box[1]}));
    }
  }
  EXPECT_EQ(next, scored.size());
  EXPECT_GT(next, 35);

  ASSERT_THAT(predict({"data/val", "--min-score", "0", "--top", "1"}), succeeds({"35 boxes"}));
  EXPECT_EQ(read()["images"][3]["found"][0], results["images"][3]["found"][0]);
  EXPECT_THAT(predict({"data/val", "--min-score", "1"}), succeeds({"0 boxes", "--min-score"}));
  EXPECT_THAT(predict({"data/val", "--min-score", "40"}), fails_with(2, {"between 0 and 1"}));
}

TEST_F(PredictClasses, AreThoseThatEvaluationScoresOnAnyRanks) {
  // Two chunks, so one rank has none.
  expect_same_on_three_ranks({"data"});
  const json results = read();
  ASSERT_THAT(results.at("images"), SizeIs(72));
  double hits = 0;
  for (const json& image : results.at("images")) {
    ASSERT_THAT(image.at("found"), SizeIs(5));
    const fs::path file = image.at("file").get<std::string>();
    hits += file.parent_path() == fs::path("data/val") / image["found"][0]["class"] ? 1 : 0;
  }
  EXPECT_GT(hits, 0);
  EXPECT_DOUBLE_EQ(hits / 24, metric("top1"));
}

TEST_F(PredictClasses, TakeNoTiles) {
  EXPECT_THAT(predict({"data", "--tile", "64"}), fails_with(2, {"Tiles", "a classify model"}));
}

TEST_F(PredictMatches, AreRankedAsInEvaluationOnAnyRanks) {
  const Words gallery{"data/query", "--gallery", "data/bounding_box_test", "--top", "99"};
  for (const Words& keys : {Words{}, set({"eval.flip=true", "eval.rerank.enabled=true"})}) {
    expect_same_on_three_ranks(gallery + keys);
    // Names begin with the identity and the camera: 0009_c1.
    const auto part = [](const json& item, std::size_t length) {
      return fs::path(item.at("file").get<std::string>()).filename().string().substr(0, length);
    };
    double precisions = 0;
    const json results = read();
    for (const json& query : results.at("images")) {
      double rank = 0;
      double hits = 0;
      for (const json& match : query.at("found")) {
        if (part(match, 7) == part(query, 7)) continue;
        ++rank;
        if (part(match, 4) == part(query, 4)) precisions += ++hits / rank;
      }
      ASSERT_EQ(hits, 2);
    }
    EXPECT_NEAR(precisions / 16, metric("mAP", keys), 1e-12);
  }
}

TEST_F(PredictMatches, LeaveOutTheQueryItselfAndNeedAGallery) {
  ASSERT_THAT(predict({"data/query", "--gallery", "./data/query"}), succeeds());
  const json first = read().at("images").at(0);
  EXPECT_THAT(first.at("found"), SizeIs(7));
  for (const json& match : first.at("found")) EXPECT_NE(match.at("label"), 0);

  ASSERT_THAT(predict({"data/query"}), succeeds({"--gallery"}));
  EXPECT_FALSE(read()["images"][0].contains("found"));
  EXPECT_TRUE(open("out/predictions.h5").contains("images/features"));
  EXPECT_THAT(snapshot("out/pictures"), SizeIs(0));
}

TEST_F(PredictText, IsWhatEvaluationScoresOnAnyRanks) {
  expect_same_on_three_ranks({"data/val"});
  const json scored = read("run/detections.json");
  const json images = read().at("images");
  ASSERT_EQ(images.size(), scored.size());
  for (std::size_t i = 0; i < images.size(); ++i) {
    EXPECT_THAT(images[i].at("found"), SizeIs(1));
    EXPECT_EQ(images[i].at("found"), scored[i].at("detections"));
  }
}

TEST_F(PredictMatches, EmbedAGalleryOnceForTheSameModelAndImages) {
  write_jpegs("query", {100, 102});
  write_jpegs("gallery", {0, 70});
  const Words bare{"query", "--gallery", "gallery", "--no-pictures"};
  const auto expect_as_without_cache = [&] {
    const auto reused = snapshot("out");
    fs::remove_all(dir_ / "cache/lockstep/galleries");
    decodes(bare);
    EXPECT_EQ(snapshot("out"), reused);
  };
  EXPECT_EQ(decodes(Words{"query", "--gallery", "gallery"} + set({"eval.flip=true"})), 2 + 70);
  EXPECT_EQ(decodes(bare), 2 + 70) << "another setting";
  EXPECT_EQ(decodes(bare), 2);
  ASSERT_THAT(predict(bare, "three", 3), succeeds({"features of 70 of the gallery's 70"}));
  EXPECT_EQ(snapshot("three"), snapshot("out"));

  // Other pixels under the same name and date, in the second chunk.
  const auto date = fs::last_write_time(dir_ / "gallery/066.jpg");
  write_bytes(dir_ / "gallery/066.jpg", contents_of(dir_ / "query/100.jpg"));
  fs::last_write_time(dir_ / "gallery/066.jpg", date);
  EXPECT_EQ(decodes(bare), 2 + 6);
  EXPECT_EQ(read()["images"][0]["found"][0]["file"], "gallery/066.jpg");
  expect_as_without_cache();

  fs::remove_all(dir_ / "run");
  ASSERT_THAT(train("run", set({"seed=5"})), succeeds());
  EXPECT_THAT(predict(bare), succeeds({"embedded anew"}));
  expect_as_without_cache();

  const fs::path kept = *fs::directory_iterator(dir_ / "cache/lockstep/galleries");
  fs::resize_file(kept, fs::file_size(kept) / 2);
  EXPECT_EQ(decodes(bare), 2 + 70);
}

TEST_F(PredictMatches, NeverMatchADamagedImageFromTheCache) {
  write_jpegs("query", {0, 3});
  write_jpegs("gallery", {0, 4});
  damage("query/000.jpg");
  damage("gallery/001.jpg");
  ASSERT_THAT(predict({"query", "--gallery", "gallery", "--skip-bad"}), succeeds());
  EXPECT_THAT(files_in_results(), ElementsAre("query/001.jpg", "query/002.jpg"));
  EXPECT_THAT(read()["images"][1]["found"], SizeIs(3));
  EXPECT_EQ(read()["images"][1]["found"][0]["file"], "gallery/002.jpg");
  EXPECT_THAT(predict({"query/002.jpg", "--gallery", "gallery"}),
              fails_with(2, {"gallery/001.jpg"}));
}

TEST_F(Predict, DecodesEachImageOnceWithPicturesAndTiles) {
  write_jpegs("in", {0, 19});
  EXPECT_EQ(decodes({"in"}), 19);
  EXPECT_EQ(decodes({"in", "--tile", "64"}), 19);
}

TEST_F(PredictText, DecodesEachImageOnceAndTakesTiles) {
  write_jpegs("in", {0, 3});
  EXPECT_EQ(decodes({"in"}), 3);
  // This model takes all that it sees for one word.
  EXPECT_EQ(decodes({"in", "--tile", "64"}), 3);
  EXPECT_THAT(read()["images"][2]["found"], SizeIs(1));
}

TEST_F(Predict, TilesGiveTheSameOnAnyRanks) {
  write_jpegs("in", {0, 25});
  expect_same_on_three_ranks({"in", "--tile", "64", "--min-score", "0"});
  EXPECT_GT(read()["images"][24]["found"].size(), 7) << "the most of one view";
  EXPECT_THAT(predict({"in", "--tile-overlap", "0.5"}), fails_with(2, {"without --tile"}));
}

TEST_F(Predict, SkipsOrRefusesAnImageThatOnlyDecodingShowsToBeDamaged) {
  write_jpegs("in", {0, 40});
  damage("in/003.jpg");
  damage("in/020.jpg");
  EXPECT_THAT(predict({"in"}, "out", 2), fails_with(2, {"in/003.jpg", "--skip-bad"}));
  EXPECT_TRUE(fs::is_empty(dir_ / "out"));
  EXPECT_THAT(predict({"in/003.jpg", "--skip-bad"}), fails_with(2, {"1 image cannot be read"}));

  expect_same_on_three_ranks({"in", "--skip-bad"});
  EXPECT_THAT(read().at("skipped"), SizeIs(2));
  const auto pictures = snapshot("out/pictures");
  fs::remove(dir_ / "in/003.jpg");
  fs::remove(dir_ / "in/020.jpg");
  ASSERT_THAT(predict({"in"}, "clean"), succeeds({"38 images"}));
  EXPECT_EQ(snapshot("clean/pictures"), pictures);
}

TEST_F(Predict, TakesAnyNamesAndPassesOverOtherFiles) {
  const std::string markup = "in/<b>\"a\\b\"\n&.PNG";
  const std::string longest = "in/x" + std::string(250, 'y');
  for (const std::string& name :
       Words{markup, "in/a/same.jpg", "in/b/c/same.jpg", "in/caf\xe9.jpg", "in/.hidden.jpg"}) {
    copy_image(name);
  }
  ASSERT_THAT(predict({"data/train/0001.ppm"}, "first"), succeeds());
  fs::copy(dir_ / "first/pictures/000000-0001.jpg", dir_ / longest);
  dir_.write("in/Thumbs.db", "no image");
  fs::create_directory_symlink(dir_ / "in", dir_ / "in/a/circle");

  ASSERT_THAT(predict({"in", "recipe.yaml"}), succeeds({"2 other files", "5 images"}));
  EXPECT_THAT(files_in_results(),
              ElementsAre(markup, "in/caf\\xe9.jpg", longest, "in/a/same.jpg", "in/b/c/same.jpg"));
  EXPECT_EQ(open("out/predictions.h5").read_strings("images/file").at(1), "in/caf\xe9.jpg");
  EXPECT_THAT(snapshot("out/pictures"), SizeIs(5));
  const json results = read();
  for (const json& image : results.at("images")) {
    const auto bytes = io::read_image_bytes(dir_ / "out" / image.at("picture").get<std::string>());
    EXPECT_EQ(io::decode_image(bytes, "picture").width, 512);
  }
}

TEST_F(Predict, RefusesWhatItCannotUse) {
  copy_image("in/good.jpg");
  dir_.write("in/bad.jpg", "\xFF\xD8\xFF");
  dir_.write("none/notes.txt", "");
  EXPECT_THAT(predict({"in"}, "out", 2), fails_with(2, {"in/bad.jpg", "--skip-bad"}));
  EXPECT_THAT(predict({"in/bad.jpg", "--skip-bad"}), fails_with(2, {"1 image cannot be read"}));
  EXPECT_THAT(predict({"in/good.jpg", "lost.jpg"}), fails_with(2, {"lost.jpg", "No such file"}));
  EXPECT_THAT(predict({"none"}), fails_with(2, {"no image in none"}));
  EXPECT_THAT(predict({"in/good.jpg", "--gallery", "data"}), fails_with(2, {"a detect model"}));
  EXPECT_THAT(predict({"in/good.jpg"}, "recipe.yaml"), fails_with(2, {"must be a folder"}));
  EXPECT_FALSE(fs::exists(dir_ / "out"));

  ASSERT_THAT(predict({"in", "--skip-bad"}, "out", 2), succeeds({"skipped in/bad.jpg"}));
  EXPECT_THAT(files_in_results(), ElementsAre("in/good.jpg"));
  EXPECT_THAT(read().at("skipped").get<Words>(), ElementsAre(::testing::StartsWith("in/bad.jpg")));
}

TEST_F(Predict, ReplacesOnlyItsOwnFiles) {
  const std::string mine = "out/pictures/000007-mine.jpg";
  copy_image(mine);
  ASSERT_THAT(predict({"data/train"}), succeeds());
  EXPECT_THAT(predict({"out/pictures/000000-0001.jpg"}),
              fails_with(2, {"of an earlier `predict`"}));
  ASSERT_THAT(predict({"out"}), succeeds());
  EXPECT_THAT(files_in_results(), ElementsAre(mine));
  EXPECT_THAT(snapshot("out/pictures"), SizeIs(2));
  EXPECT_EQ(contents_of(dir_ / mine), contents_of(dir_ / "data/train/0001.ppm"));

  for (const char* name : {"predictions.json", "predictions.h5", "pictures/000002-0003.jpg"}) {
    const std::string foreign = contents_of(dir_ / "run/best.h5");
    fs::remove_all(dir_ / "other");
    write_bytes(dir_ / "other" / name, foreign);
    EXPECT_THAT(predict({"data/train"}, "other"), fails_with(2, {name, "not written by"}));
    EXPECT_EQ(contents_of(dir_ / "other" / name), foreign);
  }
}

TEST_F(Predict, KeepsEarlierResultsThroughAFailureAndThoseOfOtherImages) {
  ASSERT_THAT(predict({"data/train"}), succeeds());
  const auto files = snapshot("out");
  const auto pictures = snapshot("out/pictures");
  EXPECT_THAT(lockstep({"predict", "run", "data/train", "--out", "out"}, {.file_size_limit = 2048}),
              fails_with(1, {"cannot write"}));
  EXPECT_EQ(snapshot("out"), files);
  EXPECT_EQ(snapshot("out/pictures"), pictures);

  ASSERT_THAT(predict({"data/train"}), succeeds());
  EXPECT_FALSE(fs::exists(dir_ / "out/earlier-1"));
  ASSERT_THAT(predict({"data/train/0001.ppm"}), succeeds({"out/earlier-1"}));
  EXPECT_EQ(snapshot("out/earlier-1"), files);
  EXPECT_EQ(snapshot("out/earlier-1/pictures"), pictures);
  EXPECT_THAT(snapshot("out/pictures"), SizeIs(1));
}

TEST_F(Predict, KeepsTheResultsOfOtherSettingsAndOfChangedImages) {
  auto expect_kept = [&, number = 0](const Words& more) mutable {
    const auto files = snapshot("out");
    const std::string earlier = fmt::format("out/earlier-{}", ++number);
    ASSERT_THAT(predict(Words{"data/train"} + more), succeeds({earlier}));
    EXPECT_EQ(snapshot(earlier), files);
    EXPECT_THAT(snapshot(earlier + "/pictures"), SizeIs(4));
  };
  ASSERT_THAT(predict({"data/train"}), succeeds());
  expect_kept({"--min-score", "0"});
  expect_kept({"--min-score", "0", "--set", "nms.keep=2"});
  expect_kept({});
  copy_image("data/train/0002.ppm");
  expect_kept({});
  expect_kept({"--no-pictures"});
}

TEST_F(PredictClasses, OwnOutputsAreNeitherDataNorInput) {
  const auto hash_of_run = [&](const std::string& run) {
    return open(run + "/checkpoint.h5").attribute<std::string>("/", "dataset_hash");
  };
  ASSERT_THAT(predict({"data/train"}, "data/train/found"), succeeds({"48 images"}));
  ASSERT_THAT(predict({"data/train", "--top", "1"}, "data/train/found"), succeeds({"earlier-1"}));
  ASSERT_THAT(predict({"data/train"}, "data/train/class00"), succeeds({"48 images"}));
  ASSERT_THAT(predict({"data/train"}), succeeds({"48 images"}));
  ASSERT_THAT(lockstep({"pack", "data", "--out", "data/train/shards"}), succeeds());
  fs::copy(dir_ / "run", dir_ / "data/train/run");
  ASSERT_THAT(train("again"), succeeds());
  EXPECT_EQ(hash_of_run("again"), hash_of_run("run"));

  const Outcome packed = lockstep({"pack", "data", "--out", "shards"});
  EXPECT_THAT(packed, succeeds());
  EXPECT_THAT(packed, ::testing::Not(succeeds({"not a class"})));
  EXPECT_THAT(packed, ::testing::Not(succeeds({"Stray"})));
}

TEST_F(Predict, LeavesNoHalfFileOnAFullDisk) {
  const Words all{"predict", "run", "data", "--out", "out", "--min-score", "0", "--no-pictures"};
  EXPECT_THAT(lockstep(all, {.file_size_limit = 8192}), fails_with(1, {"cannot write"}));
  EXPECT_TRUE(fs::is_empty(dir_ / "out"));
}

TEST_F(Predict, FindsTheClassesOfARecipesWeights) {
  ASSERT_THAT(lockstep({"export", "run", "--out", "zoo/net.weights"}), succeeds());
  ASSERT_THAT(predict({"data/train", "--min-score", "0"}, "trained"), succeeds());
  const auto run = [&](const std::string& weights, const Words& more = {}) {
    return lockstep(Words{"predict", "recipe.yaml", "data/train", "--out", "out", "--min-score",
                          "0", "--threads", "1", "--set", "model.weights=" + weights} +
                    more);
  };
  const auto names = [&] { return read().at("class_names").get<Words>(); };
  ASSERT_THAT(run("zoo/net.weights"), succeeds({"net.names"}));
  EXPECT_EQ(read().at("images"), read("trained/predictions.json").at("images"));

  fs::remove(dir_ / "zoo/net.names");
  dir_.write("zoo/sole.names", "a\r\nb\r\n<c>\r\n\r\n");
  ASSERT_THAT(run("zoo/net.weights"), succeeds());
  EXPECT_THAT(names(), ElementsAre("a", "b", "<c>"));
  fs::remove(dir_ / "zoo/sole.names");
  ASSERT_THAT(run("zoo/net.weights"), succeeds({"numbered"}));
  EXPECT_THAT(names(), ElementsAre("0", "1", "2"));
  ASSERT_THAT(run("zoo/net.weights", {"--data", "data"}), succeeds());
  EXPECT_THAT(names(), ElementsAre("blue", "green", "mint"));

  ASSERT_THAT(lockstep({"export", "run", "--out", "net.safetensors"}), succeeds());
  for (const char* weights : {"net.safetensors", "run/checkpoint.h5"}) {
    ASSERT_THAT(run(weights), succeeds());
    EXPECT_EQ(read(), read("trained/predictions.json")) << weights;
  }

  dir_.write("two.txt", "a\nb\n");
  EXPECT_THAT(run("run/best.h5", set({"data.class_list=two.txt"})),
              fails_with(2, {"two.txt names 2 classes, and the weights have 3"}));
  EXPECT_THAT(run("run", set({"data.class_list=absent.txt"})), fails_with(2, {"absent.txt"}));
  EXPECT_THAT(run("none"), fails_with(2, {"names no weights"}));
}

TEST_F(Predict, DarknetsWeightsHaveTheClassesOfTheirNamesFile) {
  ASSERT_THAT(lockstep({"export", "run", "--out", "net.weights"}), succeeds());
  const Words weights = set({"model.weights=net.weights"});
  const auto findings = [&](const Words& more) {
    EXPECT_THAT(lockstep(Words{"predict", "recipe.yaml", "data/train", "--out", "out",
                               "--min-score", "0", "--no-pictures"} +
                         weights + more),
                succeeds());
    Words classes;
    const json results = read();
    for (const json& image : results.at("images")) {
      for (const json& found : image.at("found")) classes.push_back(found.at("class"));
    }
    return classes;
  };
  const Words as_trained = findings({});
  dir_.write("net.names", "green\r\nmint\r\nblue");
  const Words as_listed = findings({});
  ASSERT_NE(as_listed, as_trained);
  EXPECT_EQ(findings({"--data", "data"}), as_listed);
  EXPECT_THAT(read().at("class_names").get<Words>(), ElementsAre("blue", "green", "mint"));

  const Words command = evaluating("recipe.yaml", "e.h5") + weights;
  dir_.write("net.names", "blue\nteal\ngreen\n");
  EXPECT_THAT(lockstep(command), fails_with(2, {"going by", "net.names", "but not 'mint'"}));
  fs::rename(dir_ / "net.names", dir_ / "other.names");
  EXPECT_THAT(lockstep(command), succeeds());
  EXPECT_THAT(lockstep(command + set({"model.weights=run", "model.anchors=[9,9]"})),
              fails_with(2, {"--set 'model.anchors=[12,12]'"}));
}

}  // namespace
}  // namespace lockstep::testing
