#include <nlohmann/json.hpp>

#include "cli/workspace.hpp"
#include "support/jpeg.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

struct Trial {
  std::string name;
  std::string recipe;
  Words settings;

  friend std::ostream& operator<<(std::ostream& out, const Trial& t) { return out << t.name; }
};

/// Eight JPEGs to train on, as classes, boxes or text.
class CachedTraining : public Workspace, public ::testing::WithParamInterface<Trial> {
 protected:
  CachedTraining() : Workspace("classify") {
    const std::string& name = GetParam().name;
    const auto root = dir_ / "photos";
    if (name == "classify") {
      write_class_folders(root, {.classes = 2, .images = 4, .test_images = 1});
    } else {
      write_coco(root, {.train = 8, .val = 1, .height = 150, .width = 200});
    }
    Random random(0, 0, 0, "photos");
    std::string list;
    for (const auto& file : std::filesystem::recursive_directory_iterator(root / "train")) {
      if (!file.is_regular_file()) continue;
      write_bytes(file, as_jpeg(noise_image(150, 200, random)));
      list +=
          "train/" + file.path().filename().string() +
          "\t[{\"transcription\": \"a\", \"points\": [[20, 20], [90, 20], [90, 60], [20, 60]]}]\n";
    }
    if (name != "text") return;
    for (const char* unused : {"annotations", "val"}) std::filesystem::remove_all(root / unused);
    for (const char* file : {"train.txt", "val.txt"}) write_bytes(root / file, list);
  }

  Outcome train_with(const std::string& cache, int ranks = 0) const {
    return lockstep(
        Words{"train", LOCKSTEP_SOURCE_DIR "/inputs/" + GetParam().recipe, "--data", "photos",
              "--out", cache, "--image-cache", cache, "--threads", "1", "--stop-after", "8"} +
            set({"batch=4", "steps=9", "optimizer.lr=1e-4", "model.weights=none"}) +
            set(GetParam().settings),
        {.ranks = ranks});
  }
};

TEST_P(CachedTraining, HasTheSameBitsWithTheCacheOffTinyAndWarm) {
  const Outcome off = train_with("off");
  ASSERT_THAT(off, succeeds());
  EXPECT_THAT(off.out, Not(HasSubstr("image cache")));
  const Outcome tiny = train_with("190KiB");
  const Outcome warm = train_with("8MiB", 2);
  ASSERT_THAT(tiny, succeeds());
  ASSERT_THAT(warm, succeeds({"The image cache may grow to 8 MiB"}));
  EXPECT_THAT(warm.out, Not(HasSubstr("cannot share")));
  for (const Outcome& cached : {tiny, warm}) {
    EXPECT_THAT(cached.out, ContainsRegex("hit rate on rank 0 was [1-9][0-9]?%"));
  }
  for (const char* run : {"190KiB", "8MiB"}) {
    EXPECT_THAT(lockstep({"diff", "off", run}), succeeds());
  }
}

INSTANTIATE_TEST_SUITE_P(Tasks, CachedTraining,
                         ::testing::Values(Trial{"classify",
                                                 "classify/resnet50.yaml",
                                                 {"model.backbone=resnet8", "image.size=[16,16]"}},
                                           Trial{"ppyolo",
                                                 "detect/ppyolo.yaml",
                                                 {"model.width=0.0625", "model.neck.width=0.0625",
                                                  "augment.sizes=[64]", "image.size=[64,64]"}},
                                           Trial{"darknet",
                                                 "detect/yolov4-tiny.yaml",
                                                 {"model.backbone=yolo-fastest",
                                                  "image.size=[64,64]", "augment.mosaic=0.5"}},
                                           Trial{"text",
                                                 "text/dbnet-r18.yaml",
                                                 {"model.width=4", "model.fpn_channels=16",
                                                  "image.size=[64,64]"}}),
                         ::testing::PrintToStringParamName());

/// 48 small images to train on.
class Loading : public Workspace {
 protected:
  Loading() : Workspace("classify") {}

  Outcome bench(const Words& more, int ranks = 0) const {
    return lockstep(
        Words{"bench", "recipe.yaml", "--data", "data", "--threads", "1", "--steps", "6"} + more,
        {.ranks = ranks});
  }
};

TEST_F(Loading, TheRanksOfAHostFillOneCache) {
  EXPECT_THAT(train("run", {"--image-cache", "1MiB", "--stop-after", "4"}, 2),
              succeeds({"The image cache holds 48 images"}));
}

/// A planted file takes thousands of times the CPU time of any other.
TEST_F(Loading, BenchNamesTheSlowestFiles) {
  Random random(0, 0, 0, "giant");
  const io::Image giant = noise_image(700, 900, random);
  write_bytes(dir_ / "data/train/class01/0002.ppm", as_jpeg(giant));
  write_bytes(dir_ / "data/train/class06/0004.ppm", as_jpeg(giant, {.progressive = true}));
  const Outcome outcome = bench({"--loader-only", "--json", "--image-cache", "16MiB"}, 2);
  ASSERT_THAT(outcome, succeeds());
  const auto loader = nlohmann::json::parse(outcome.out).at("loader");
  Words slowest;
  for (const auto& file : {loader["slowest_files"][0], loader["slowest_files"][1]}) {
    slowest.push_back(fmt::format("{} {} {}", file["name"].get<std::string>(),
                                  file["kind"].get<std::string>(), file["width"].get<int>()));
  }
  EXPECT_THAT(slowest, UnorderedElementsAre("train/class01/0002.ppm JPEG 900",
                                            "train/class06/0004.ppm progressive JPEG 900"));
  EXPECT_EQ(loader["samples"], 96);
  EXPECT_EQ(loader["cached"]["hit_rate"], 1);
  EXPECT_FALSE(loader["cached"]["stages"].contains("decode"));
  EXPECT_NEAR(loader["cache_needed_mib"].get<double>(), 3.68, 0.01);
  EXPECT_TRUE(loader["model_images_per_second"].is_null());
}

TEST_F(Loading, BenchSplitsTheTimeAndComparesItWithTheModels) {
  const Words options = set({"augment.auto=1"}) + Words{"--image-cache", "off", "--warmup", "1"};
  EXPECT_THAT(bench(options), succeeds({"ms_per_step", "decode", "auto augment",
                                        "The model can take", "train/class0"}));
  const Outcome outcome = bench(options + Words{"--json"});
  ASSERT_THAT(outcome, succeeds());
  const auto loader = nlohmann::json::parse(outcome.out).at("loader");
  Words names;
  for (const auto& [name, milliseconds] : loader["uncached"]["stages"].items())
    names.push_back(name);
  EXPECT_THAT(names, IsSupersetOf({"read", "decode", "auto augment", "resize"}));
  EXPECT_GT(loader["model_images_per_second"], 0);
  EXPECT_TRUE(loader["cached"].is_null());
}

TEST_F(Loading, BadOptionsAreRefused) {
  EXPECT_THAT(bench({"--image-cache", "12"}), fails_with(2, {"--image-cache is '12'", "8GiB"}));
  EXPECT_THAT(lockstep({"bench", "recipe.yaml", "--loader-only"}), fails_with(2, {"--data"}));
  EXPECT_THAT(bench({"--loader-only", "--image-cache", "900TiB"}), succeeds({"can spare only"}));
}

}  // namespace
}  // namespace lockstep::testing
