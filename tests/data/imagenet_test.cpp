#include <gmock/gmock.h>

#include "lockstep/data/pack.hpp"

#include "data/archives.hpp"
#include "support/throws.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::make_tar;
using testing::throws_with;
using testing::write_bytes;

class ImageNet : public ::testing::Test {
 public:
  ImageNet() {
    testing::write_imagenet(folder.path());
    sorted = hash_of("sorted");
  }

  /// Packed into a folder of its own, since one that holds another source's shards is refused.
  std::string hash_of(const fs::path& source) const {
    const testing::TempDir shards;
    return pack(folder / source, shards.path()).hash;
  }

  void copy(const fs::path& from, const fs::path& to) const {
    fs::create_directories((folder / to).parent_path());
    fs::copy(folder / from, folder / to, fs::copy_options::recursive);
  }
  auto packing() const {
    return [this] { pack(download, out); };
  }
  std::string hash_with_labels(const std::string& text) const {
    write_bytes(folder / "labels.txt", text);
    return pack(download, out, {.val_labels = folder / "labels.txt"}).hash;
  }

  testing::TempDir folder;
  fs::path out = folder / "shards";
  fs::path download = folder / "download";
  fs::path train_tar = download / "ILSVRC2012_img_train.tar";
  fs::path val_tar = download / "ILSVRC2012_img_val.tar";
  /// The hash of the class folders.
  std::string sorted;
};

TEST_F(ImageNet, EveryStageOfUnpackingIsTheSameDataset) {
  write_bytes(download / "ILSVRC2012_img_train_t3.tar", "the dogs of another task");
  const PackReport report = pack(download, out);
  EXPECT_EQ(report.format, "imagenet");
  EXPECT_EQ(report.hash, sorted);

  copy("class_tars", "half/train");
  copy("sorted/train/n00/n00_0.JPEG", "half/train/n00/n00_0.JPEG");
  copy("flat", "half/ILSVRC2012_img_val");
  copy("sorted/train", "kaggle/ILSVRC/Data/CLS-LOC/train");
  copy("flat", "kaggle/ILSVRC/Data/CLS-LOC/val");
  for (const fs::path root : {"half", "kaggle"}) {
    copy("download/LOC_val_solution.csv", root / "LOC_val_solution.csv");
  }
  make_tar(folder / "sorted/train", folder / "tarred/train.tar");
  make_tar(folder / "sorted/val", folder / "tarred/val.tar");
  for (const char* root : {"half", "kaggle", "kaggle/ILSVRC/Data/CLS-LOC", "tarred"}) {
    EXPECT_EQ(hash_of(root), sorted) << root;
  }
  EXPECT_EQ(hash_of("class_tars"), hash_of("sorted/train"));
}

TEST_F(ImageNet, EveryKindOfTarFileIsRead) {
  const fs::path deep = folder / "deep" / std::string(90, 'x') / std::string(40, 'y');
  copy("sorted/train", deep);
  write_bytes(deep / "n00/._n00_0.JPEG", "litter");
  write_bytes(deep / "n00/notes.txt", "stray");
  for (const char* format : {"--format=gnu", "--format=ustar", "--format=pax", "-b 1"}) {
    make_tar(folder / "deep", train_tar, format);
    const PackReport report = pack(download, out);
    EXPECT_EQ(report.hash, sorted) << format;
    EXPECT_THAT(report.notes, Contains("Stray files ignored: 1."));
  }
}

TEST_F(ImageNet, AHardLinkIsAnImageAndASymbolicOneAFault) {
  fs::create_hard_link(folder / "sorted/train/n00/n00_0.JPEG", folder / "sorted/train/n01/a.JPEG");
  const std::string linked = hash_of("sorted");
  fs::create_symlink("n02_0.JPEG", folder / "sorted/train/n02/b.JPEG");
  make_tar(folder / "sorted/train", train_tar);
  EXPECT_THAT(packing(), throws_with<BadInput>("train.tar/n02/b.JPEG", "--dereference"));
  EXPECT_EQ(pack(download, out, {.skip_bad = true}).hash, linked);
}

TEST_F(ImageNet, ADamagedDownloadIsNamed) {
  const std::string sound = testing::contents_of(train_tar);
  const std::size_t second = sound.find("n01.tar");
  std::string altered = sound;
  ++altered[sound.find("n01_3.JPEG")];
  const std::vector<std::pair<std::string, std::string>> cases{
      {sound.substr(0, second), "train.tar is truncated"},
      {sound.substr(0, second + 3000), "train.tar is truncated"},
      {sound.substr(0, second) + std::string(2U << 20U, '\0'), "its contents end at byte"},
      {altered, "train.tar/n01.tar is no tar file, or is damaged"},
      {"\x1F\x8B" + sound, "is compressed"},
      {std::string(600, '<'), "is no tar file"}};
  for (const auto& [contents, message] : cases) {
    write_bytes(train_tar, contents);
    EXPECT_THAT(packing(), throws_with<BadInput>(message));
  }
}

TEST_F(ImageNet, AnUnreadableImageIsNamedWithItsArchives) {
  write_bytes(folder / "sorted/train/n01/cut.JPEG", "\xFF\xD8\xFF");
  make_tar(folder / "sorted/train/n01", folder / "class_tars/n01.tar");
  make_tar(folder / "class_tars", train_tar);
  const PackReport report = pack(download, out, {.skip_bad = true});
  EXPECT_THAT(report.skipped, ElementsAre(HasSubstr("train.tar/n01.tar/cut.JPEG: unreadable")));
  EXPECT_EQ(report.hash, sorted);
}

TEST_F(ImageNet, EveryFormOfLabelsGivesTheSameDataset) {
  const auto lines = [](const std::string& before, const std::string& between) {
    std::string text;
    for (int i = 1; i <= 5; ++i) {
      text += fmt::format("{}ILSVRC2012_val_{:08}{}{}\r\n", before, i, between, i * 2 % 3);
    }
    return text;
  };
  const auto class_first = [](const std::string& between) {
    std::string text;
    for (int i = 4; i >= 1; --i) {
      text += fmt::format("n0{}{}ILSVRC2012_val_{:08}\n", i * 2 % 3, between, i);
    }
    return text;
  };
  write_bytes(folder / "map_clsloc.txt", "n01 1 fox\nn02 2 setter\nn00 3 husky\n");
  for (const std::string& text :
       {lines("", ".JPEG "), lines("val\\", ".jpeg\tn0"), "Title\n\n" + lines("\"", "\";n0"),
        lines("my images/", ".JPEG  n0"), std::string("synset\nn02\nn01\n\nn00\nn02"),
        std::string("2\n1\n3\n2\n"), class_first(","), class_first(" ")}) {
    EXPECT_EQ(hash_with_labels(text), sorted) << text;
  }
}

TEST_F(ImageNet, LabelsAreNeverGuessed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"2\n1\n0\n2\n", "map_clsloc.txt"},
      {"n02\nn01\nn00\n", "one label for each"},
      {"n02\nn01\nn77\nn02\n", "labels.txt:3: 'n77'"},
      {"ILSVRC2012_val_00000001.JPEG 3\n", "labels.txt:1: the label 3 is not from 0 to 2"},
      {"ILSVRC2012_val_00000001.JPEG 1\n", "no label for 3 of the 4 images"},
      {"ILSVRC2012_val_00000001 n01\nILSVRC2012_val_00000002 2\n", "labels.txt:2: some labels"},
      {"ILSVRC2012_val_00000001 1\nILSVRC2012_val_00000001 2\n", "labels.txt:2: an earlier line"}};
  for (const auto& example : cases) {
    EXPECT_THAT([&] { hash_with_labels(example.first); }, throws_with<BadInput>(example.second));
  }
  EXPECT_THAT([&] { pack(folder / "sorted", out, {.val_labels = folder / "labels.txt"}); },
              throws_with<BadInput>("--val-labels has no use"));

  fs::remove(download / "LOC_val_solution.csv");
  EXPECT_THAT(packing(), throws_with<BadInput>("val.tar have no labels", "--val-labels"));
  fs::remove_all(folder / "sorted/val");
  copy("flat", "sorted/val");
  EXPECT_THAT([&] { pack(folder / "sorted", out); }, throws_with<BadInput>("have no labels"));
}

}  // namespace
}  // namespace lockstep::data
