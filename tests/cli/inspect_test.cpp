// What `pack` and `inspect` tell of a dataset, and the range of 16-bit images.

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "lockstep/io/safetensors.hpp"

#include "cli/workspace.hpp"
#include "support/datasets.hpp"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

class Inspect : public Workspace {
 protected:
  Inspect() : Workspace("classify") {}
};

TEST_F(Inspect, ShowsFaultsCopiesAndSuspects) {
  for (int i = 0; i < 3; ++i) write_image(dir_ / fmt::format("set/train/{}.png", i), {}, 0, i);
  write_image(dir_ / "set/val/copy.png", {}, 0, 0);
  dir_.write("set/train/broken.png", "");
  for (const char* name : {"train/0", "train/1"})
    dir_.write(fmt::format("set/{}.txt", name), "0 .5 .5 .5 .5\n");
  dir_.write("set/val/copy.txt", "0 .5 .5 .01 .5\n");
  dir_.write("set/classes.txt", "<b>cat\ndog\n");
  const Words command{"inspect", "set", "--out", "set/page.html", "--cache-dir", "cache"};
  ASSERT_THAT(lockstep(command),
              succeeds({"train: 3 images, from train.", "Images by class: <b>cat 3, dog 0."}));
  const std::string page = contents_of(dir_ / "set/page.html");
  for (const char* part :
       {"broken.png: the file is empty", "train/0.png (train), val/copy.png (val)",
        "with different labels: 1", "val/copy.png (val): a box is under two pixels",
        "The class dog has no training image", "data:image/jpeg"}) {
    EXPECT_THAT(page, HasSubstr(part));
  }
  EXPECT_THAT(page, Not(HasSubstr("<b>cat")));
  EXPECT_THAT(lockstep({"pack", "set", "--out", "shards", "--skip-bad"}),
              AllOf(succeeds({"Layout: yolo"}), Not(succeeds({"Stray"}))));
  EXPECT_THAT(lockstep({"inspect", "shards", "--out", "set/classes.txt"}),
              fails_with(2, {"is not a page"}));
}

TEST_F(Inspect, TwelveBitImagesTrainAndPredictAsTheirEightBitCopies) {
  const DatasetShape shape;
  for (const std::string set : {"data", "wide"}) fs::remove_all(dir_ / set);
  for (int i = 0; i < 32; ++i) {
    const std::string name = fmt::format("{}/{}/{}.ppm", i < 24 ? "train" : "val", i % 2, i);
    write_image(dir_ / "data" / name, shape, i % 2, i);
    std::string wide = fmt::format("P6 {} {} 65535 ", shape.width, shape.height);
    for (const unsigned char byte : pattern_pixels(shape, i % 2, i, 3)) {
      wide += {static_cast<char>(byte / 16), static_cast<char>(byte % 16 * 16 + 9)};
    }
    dir_.write("wide/" + name, wide);
  }
  ASSERT_THAT(train("narrow", set({"steps=2"})), succeeds());
  fs::rename(dir_ / "data", dir_ / "bytes");
  fs::rename(dir_ / "wide", dir_ / "data");
  ASSERT_THAT(train("run", set({"steps=2"})), succeeds({"use only 12 bits"}));
  EXPECT_EQ(result<std::string>("run", "fingerprint"),
            result<std::string>("narrow", "fingerprint"));
  EXPECT_THAT(train("run", set({"steps=2"})), succeeds());

  ASSERT_THAT(lockstep({"export", "run", "--out", "net.safetensors"}), succeeds());
  EXPECT_THAT(io::read_safetensors_metadata(dir_ / "net.safetensors").at("preprocess"),
              HasSubstr(R"("bits":12)"));
  const auto found = [&](const Words& arguments) {
    fs::remove_all(dir_ / "out");
    EXPECT_THAT(lockstep(Words{"predict", "--out", "out", "--no-pictures"} + arguments),
                succeeds());
    return nlohmann::json::parse(contents_of(dir_ / "out/predictions.json"))
        .at("images")
        .at(0)
        .at("found");
  };
  const auto expected = found({"narrow", "bytes/val"});
  EXPECT_EQ(found({"run", "data/val"}), expected);
  EXPECT_EQ(found({"recipe.yaml", "data/val", "--set", "model.weights=net.safetensors"}), expected);
  EXPECT_NE(found({"narrow", "data/val"}), expected);
}

}  // namespace
}  // namespace lockstep::testing
