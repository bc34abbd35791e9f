#include <numeric>

#include <gmock/gmock.h>

#include "lockstep/data/dataset.hpp"
#include "lockstep/data/pack.hpp"
#include "lockstep/data/shards/stage.hpp"
#include "lockstep/io/lease.hpp"

#include "data/archives.hpp"
#include "support/throws.hpp"
#include "support/world.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;
using testing::files_in;
using testing::world;

constexpr Index kShardBytes = 400;

auto pack_files_in(const fs::path& copy) {
  auto files = files_in(copy);
  std::erase_if(files, [](const auto& file) { return std::string(file.first).starts_with('.'); });
  return files;
}

/// All ranks work in rank 0's folder.
class Ranks : public ::testing::Test {
 public:
  Ranks() {
    on_root([&] { testing::write_imagenet(folder); });
  }
  void TearDown() override { world().barrier(); }

  static void on_root(const std::function<void()>& work) {
    world().barrier();
    if (world().is_root()) work();
    world().barrier();
  }

  PackReport pack_together(const char* source) const {
    return pack(folder / source, out,
                {.skip_bad = true, .world = &world(), .shard_bytes = kShardBytes});
  }
  void pack_alone(const char* source, const fs::path& to) const {
    pack(folder / source, to, {.skip_bad = true, .shard_bytes = kShardBytes});
  }

  /// Also gives the bytes that each rank copied.
  Staged stage_together(std::vector<Index>& copied) const {
    Index own = 0;
    Staged staged = stage(world(), out, folder / "local", [&](Index done, Index) { own = done; });
    copied.clear();
    for (const auto& text : world().all_gather(std::to_string(own)))
      copied.push_back(std::stol(text));
    return staged;
  }

  testing::TempDir own_folder;
  fs::path folder = world().broadcast(own_folder.path().string());
  fs::path out = folder / "shards";
};

TEST_F(Ranks, ChangeNoByteOfAPack) {
  on_root([&] {
    testing::write_market(folder / "market", {.classes = 2, .images = 3, .test_images = 1});
    testing::write_idx(folder / "idx", {.classes = 3, .height = 8, .width = 8});
    testing::write_bytes(folder / "sorted/train/n00/a.png", std::string(kShardBytes, '?'));
    testing::write_bytes(folder / "sorted/val/n01/b.png", "");
    // So many folders that the ranks share their listing.
    for (int i = 0; i < 40; ++i) {
      testing::write_image(folder / fmt::format("yolo/{}/a.png", i), {}, 0, i);
      testing::write_bytes(folder / fmt::format("yolo/{}/a.txt", i), "0 .5 .5 .5 .5");
    }
  });
  for (const char* source : {"download", "sorted", "market", "idx", "yolo"}) {
    pack_together(source);
    on_root([&] {
      pack_alone(source, folder / "alone");
      EXPECT_TRUE(files_in(out) == files_in(folder / "alone")) << source;
      fs::remove_all(out);
      fs::remove_all(folder / "alone");
    });
  }
}

TEST_F(Ranks, GoOnFromWhatOneProcessLeft) {
  on_root([&] {
    const auto stop = [](Index done, Index) {
      if (done == 6) throw Failure("stopped");
    };
    EXPECT_THROW(pack(folder / "download", out, {.shard_bytes = kShardBytes, .progress = stop}),
                 Failure);
  });
  const PackReport report = pack_together("download");
  on_root([&] {
    EXPECT_EQ(report.resumed_shards, 3);
    pack_alone("download", folder / "alone");
    EXPECT_TRUE(files_in(out) == files_in(folder / "alone"));
  });
}

TEST_F(Ranks, AllRefuseAnImageThatOneCannotRead) {
  on_root([&] { testing::write_bytes(folder / "sorted/train/n01/cut.png", "\x89PNG"); });
  EXPECT_THAT(
      [&] { pack(folder / "sorted", out, {.world = &world(), .shard_bytes = kShardBytes}); },
      testing::throws_with<BadInput>("cut.png", "--skip-bad"));
}

TEST_F(Ranks, RefuseSourcesThatDiffer) {
  if (world().size() == 1) GTEST_SKIP() << "it takes two to differ";
  on_root([&] {
    fs::copy(folder / "sorted", folder / "other", fs::copy_options::recursive);
    fs::remove_all(folder / "other/train/n01");
  });
  EXPECT_THAT([&] { pack_together(world().rank() == 1 ? "other" : "sorted"); },
              testing::throws_with<BadInput>("rank 1 finds other files"));
}

TEST_F(Ranks, ShareTheStagingAndCopyNothingTwice) {
  pack_together("download");
  std::vector<Index> copied;
  const Staged first = stage_together(copied);
  EXPECT_TRUE(pack_files_in(first.folder) == files_in(out));
  EXPECT_EQ(first.bytes_copied, Dataset(out).bytes());
  EXPECT_EQ(std::reduce(copied.begin(), copied.end()), first.bytes_copied);
  EXPECT_THAT(copied, ::testing::Each(::testing::Gt(0)));

  const fs::path shard = first.folder / "train-00002.shard.h5";
  const auto bytes = static_cast<Index>(fs::file_size(shard));
  on_root([&] { fs::resize_file(shard, 10); });
  EXPECT_EQ(stage_together(copied).bytes_copied, bytes);
  EXPECT_EQ(std::reduce(copied.begin(), copied.end()), bytes);
  EXPECT_TRUE(pack_files_in(first.folder) == files_in(out));

  // The same images, cut otherwise.
  on_root([&] { pack(folder / "download", out); });
  EXPECT_NE(stage_together(copied).folder, first.folder);
}

TEST_F(Ranks, StagingDisplacesOldVersionsThatNoJobUses) {
  std::vector<Index> copied;
  std::vector<fs::path> copies;
  for (const Index bytes : {1, 400, 800, 100'000}) {
    on_root([&] { pack(folder / "download", out, {.shard_bytes = bytes}); });
    copies.push_back(stage_together(copied).folder);
    on_root([&] {
      for (const fs::path& file : fs::directory_iterator(copies.back())) {
        if (io::is_lease_name(file.filename().native())) fs::remove(file);
      }
      fs::last_write_time(copies.back(),
                          fs::file_time_type::clock::now() - std::chrono::hours(9 - copies.size()));
    });
  }
  for (const fs::path& copy : copies) EXPECT_EQ(fs::exists(copy), copy != copies[0]) << copy;
}

}  // namespace
}  // namespace lockstep::data
