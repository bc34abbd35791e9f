#include "lockstep/data/pack.hpp"

#include <csignal>
#include <set>

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/shards/copies.hpp"
#include "lockstep/data/shards/folders.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/lease.hpp"

#include "data/archives.hpp"
#include "support/datasets.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;
using testing::contents_of;
using ::testing::ElementsAre;
using testing::files_in;
using ::testing::HasSubstr;
using testing::throws_with;

constexpr testing::DatasetShape kShape{.classes = 3, .images = 4, .test_images = 1};

class Pack : public ::testing::Test {
 public:
  auto packing(const PackOptions& options = {}) const {
    return [this, options] { pack(source, out, options); };
  }
  auto opening() const {
    return [this] { const Dataset dataset(out); };
  }

  testing::TempDir folder;
  fs::path source = testing::write_class_folders(folder / "source", kShape);
  fs::path out = folder / "shards";
  fs::path shard = out / "train-00000.shard.h5";
  fs::path cache = folder / "cache";
};

TEST_F(Pack, EveryImageComesBackHoweverTheShardsAreCut) {
  const auto before = files_in(source);
  const PackReport whole = pack(source, out);
  EXPECT_EQ(whole.shards, 2);
  const PackReport cut = pack(source, out, {.shard_bytes = 7000});
  EXPECT_EQ(cut.shards, 4);
  EXPECT_EQ(cut.hash, whole.hash);
  EXPECT_EQ(files_in(source), before);

  const Dataset dataset(out);
  EXPECT_EQ(dataset.hash(), cut.hash);
  EXPECT_EQ(dataset.bytes(), cut.bytes);
  const Split& train = dataset.split("train");
  ASSERT_EQ(train.size(), 12);
  for (int i = 0; i < 12; ++i) {
    const io::Image image = train.image(i);
    EXPECT_EQ(std::string(image.pixels.begin(), image.pixels.end()),
              testing::pattern_pixels(kShape, i / 4, i % 4, 3));
    EXPECT_EQ(train.column("label")[i], i / 4);
  }
  EXPECT_FALSE(dataset.has("query"));
  EXPECT_THAT([&] { dataset.split("query"); }, throws_with<BadInput>("'query'", "train, val"));
  EXPECT_THAT([&] { train.column("camera"); }, throws_with<BadInput>("'camera'"));
  EXPECT_THROW(train.image(12), Failure);
}

TEST_F(Pack, ThreadsChangeNoByte) {
  const fs::path many =
      testing::write_idx(folder / "many", {.classes = 7, .images = 700, .height = 2, .width = 2});
  std::vector<Index> done;
  pack(many, out, {.threads = 1});
  pack(many, folder / "again", {.threads = 5, .progress = [&](Index count, Index total) {
                                  EXPECT_EQ(total, 4921);
                                  done.push_back(count);
                                }});
  EXPECT_TRUE(files_in(out) == files_in(folder / "again"));
  EXPECT_THAT(done, ElementsAre(2048, 4096, 4900, 4921));
}

TEST_F(Pack, MoreShardsThanDescriptorsAreReadable) {
  const fs::path many =
      testing::write_idx(folder / "many", {.classes = 1, .images = 80, .height = 2, .width = 2});
  const auto with_few_descriptors = [&] {
    const rlimit few{.rlim_cur = 32, .rlim_max = 48};
    setrlimit(RLIMIT_NOFILE, &few);
    const Index shards = pack(many, out, {.shard_bytes = 1}).shards;
    Dataset(out).verify();
    std::_Exit(static_cast<int>(shards));
  };
  EXPECT_EXIT(with_few_descriptors(), ::testing::ExitedWithCode(83), "");
}

TEST_F(Pack, TheHashFollowsPixelsLabelsAndClassNames) {
  std::set<std::string> hashes{pack(source, out).hash};
  testing::write_image(source / "val/class00/0004.ppm", kShape, 0, 99);
  hashes.insert(pack(source, out).hash);
  fs::rename(source / "train/class00/0003.ppm", source / "train/class01/0.ppm");  // Same order.
  hashes.insert(pack(source, out).hash);
  for (const char* split : {"train", "val"}) {
    fs::rename(source / split / "class02", source / split / "zebra");
  }
  hashes.insert(pack(source, out).hash);
  EXPECT_EQ(hashes.size(), 4);
}

TEST_F(Pack, UnreadableImagesAreAllNamedOrSkipped) {
  const std::string clean = pack(source, folder / "clean").hash;
  testing::write_bytes(source / "train/class01/0001 {cut}.jpg", "P6 4 4 255 short");
  fs::create_symlink("nowhere", source / "val/class02/link.png");
  EXPECT_THAT(packing(),
              throws_with<BadInput>("0001 {cut}.jpg", "truncated", "link.png", "--skip-bad"));
  EXPECT_THAT(opening(), throws_with<BadInput>("manifest.h5 is missing"));

  const PackReport report = pack(source, out, {.skip_bad = true});
  EXPECT_THAT(report.skipped, ElementsAre(HasSubstr("{cut}.jpg"), HasSubstr("link.png")));
  EXPECT_EQ(report.hash, clean);
  EXPECT_EQ(report.resumed_shards, 2);
}

TEST_F(Pack, ASplitWithNothingReadableIsRefused) {
  fs::remove_all(source / "val");
  testing::write_bytes(source / "val/class00/a.webp", "RIFF....WEBP");
  EXPECT_THAT(packing({.skip_bad = true}), throws_with<BadInput>("'val'", "WebP"));
}

TEST_F(Pack, OtherFilesAreNeverClobbered) {
  for (const char* name : {"thesis.tex", "manifest.h5", "mine.shard.h5"}) {
    fs::remove_all(out);
    testing::write_bytes(out / name, "mine");
    EXPECT_THAT(packing(), throws_with<BadInput>(name, "new or empty folder"));
    EXPECT_THAT(files_in(out), ElementsAre(::testing::Pair(name, "mine")));
  }
  EXPECT_THROW(pack(source, source), BadInput);
  EXPECT_THROW(pack(source, out / "mine.shard.h5"), BadInput);
}

TEST_F(Pack, AnotherDatasetsShardsStayEvenIfItsFilesHaveTheSameNames) {
  pack(source, out);
  const auto before = files_in(out);
  fs::rename(source, folder / "moved");
  testing::write_class_folders(source, {.classes = 3, .images = 4, .test_images = 1, .height = 5});
  EXPECT_THAT(packing(), throws_with<BadInput>("another dataset"));
  EXPECT_TRUE(files_in(out) == before);

  fs::remove(folder / "moved/train/class00/0000.ppm");
  for (const std::string& name : names_in(out))
    fs::permissions(out / name, fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(pack(folder / "moved", out, {.shard_bytes = 7000}).splits[0].samples, 11);
  for (const std::string& name : names_in(out)) {
    EXPECT_EQ(fs::status(out / name).permissions(), fs::perms::owner_read | fs::perms::owner_write)
        << name;
  }
}

TEST_F(Pack, ASecondPackIntoOneFolderWaitsItsTurn) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const io::Descriptor go_on(ends[1]);
  const io::Descriptor held(ends[0]);
  const pid_t first = fork();
  if (first == 0) {
    char byte = 0;
    const auto hold = [&](Index done, Index) {
      std::ignore = done == 1 && read(held.get(), &byte, 1);
    };
    alarm(60);
    pack(source, out, {.shard_bytes = 1, .progress = hold});
    std::_Exit(0);
  }
  while (!fs::exists(out / ".packing-shards")) std::this_thread::yield();
  std::string told;
  pack(source, out, {.tell = [&](const std::string& text) {
         told = text;
         std::ignore = write(go_on.get(), "x", 1);
       }});
  int status = -1;
  waitpid(first, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(told, HasSubstr(fmt::format("in use by another job: process {}", first)));
  EXPECT_NO_THROW(Dataset(out).verify());
  EXPECT_EQ(files_in(out).size(), 3);
}

TEST_F(Pack, AnAbandonedPackLeavesTheEarlierOne) {
  pack(source, out);
  const auto before = files_in(out);
  const auto stop = [](Index, Index) { throw Failure("stopped"); };
  EXPECT_THAT(packing({.shard_bytes = 1, .progress = stop}), throws_with<Failure>("stopped"));
  EXPECT_THAT(files_in(out), ::testing::IsSupersetOf(before));
}

TEST_F(Pack, AnInterruptedPackRedoesOnlyWhatIsMissingOrHasChanged) {
  const auto stop = [](Index done, Index) {
    if (done == 9) throw Failure("stopped");
  };
  const auto resumed_after = [&](const std::function<void()>& change) {
    EXPECT_THROW(pack(source, out, {.shard_bytes = 4000, .progress = stop}), Failure);
    change();
    const Index resumed = pack(source, out, {.shard_bytes = 4000}).resumed_shards;
    pack(source, folder / "straight", {.shard_bytes = 4000});
    EXPECT_TRUE(files_in(out) == files_in(folder / "straight"));
    return resumed;
  };
  EXPECT_EQ(resumed_after([] {}), 3);
  EXPECT_EQ(resumed_after([&] {
              const fs::path image = source / "train/class00/0000.ppm";
              testing::write_image(image, kShape, 0, 99);
              fs::last_write_time(image, fs::last_write_time(image) - std::chrono::hours(1));
            }),
            2);
  EXPECT_EQ(resumed_after([&] {
              fs::resize_file(fs::directory_iterator(out / ".packing-shards")->path(), 5000);
            }),
            2);
}

TEST_F(Pack, TooLittleSpaceIsFoundBeforeAnyImageIsRead) {
  const std::uintmax_t gibibytes = (fs::space(source).available >> 30U) * 2 + 2;
  if (gibibytes > 20'000) GTEST_SKIP() << "this disk takes too many sparse files to outgrow";
  for (std::uintmax_t i = 0; i < gibibytes; ++i) {
    const fs::path image = source / fmt::format("val/class00/sparse{}.png", i);
    testing::write_bytes(image, "");
    fs::resize_file(image, 1U << 30U);
  }
  const auto stop = [](Index, Index) { throw Failure("packing began"); };
  EXPECT_THAT(packing({.progress = stop}), throws_with<Failure>("MiB free", out.string(), "--out"));
}

TEST_F(Pack, AKilledPackIsIncompleteAndCanBeRepeated) {
  const auto die = [](Index, Index) { std::ignore = std::raise(SIGKILL); };
  EXPECT_EXIT(pack(source, out, {.shard_bytes = 1, .progress = die}),
              ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_THAT([&] { const Dataset dataset(find_or_pack(out, cache)); },
              throws_with<BadInput>("manifest.h5 is missing", "interrupted"));
  pack(source, out);
  EXPECT_EQ(files_in(out).size(), 3);
}

TEST_F(Pack, ATruncatedOrMissingShardIsNamedAtLaunch) {
  pack(source, out);
  fs::resize_file(shard, fs::file_size(shard) - 1);
  EXPECT_THAT(opening(),
              throws_with<BadInput>(shard.string(), "damaged", "pack the dataset again"));
  fs::remove(shard);
  EXPECT_THAT(opening(), throws_with<BadInput>(shard.string(), "damaged", "missing"));
}

TEST_F(Pack, AnAlteredByteAnywhereIsNamedAsDamage) {
  pack(source, out);
  for (const fs::path& file : {shard, out / "manifest.h5"}) {
    const std::string sound = contents_of(file);
    for (std::size_t at = 0; at < sound.size(); at += 251) {
      std::string altered = sound;
      ++altered[at];
      testing::write_bytes(file, altered);
      ASSERT_THAT([&] { Dataset(out).verify(); }, throws_with<BadInput>(file.string(), "damaged"))
          << at;
    }
    testing::write_bytes(file, sound);
  }
}

TEST_F(Pack, OnlyTheSampleAskedForIsRead) {
  pack(source, out);
  std::string bytes = contents_of(shard);
  ++bytes[bytes.find(testing::pattern_pixels(kShape, 1, 1, 3))];
  testing::write_bytes(shard, bytes);
  const Dataset dataset(out);
  EXPECT_EQ(dataset.split("train").image(4).width, kShape.width);
  EXPECT_THAT([&] { dataset.split("train").image(5); },
              throws_with<BadInput>("damaged", "image 5"));
  EXPECT_NO_THROW(dataset.verify(1, 2));
  EXPECT_THROW(dataset.verify(0, 2), BadInput);
}

TEST_F(Pack, AShardOfAnotherPackIsNamed) {
  pack(source, out);
  testing::write_image(source / "train/class00/0000.ppm", kShape, 0, 99);
  pack(source, folder / "other");
  fs::rename(folder / "other" / shard.filename(), shard);
  EXPECT_THAT([&] { Dataset(out).verify(); }, throws_with<BadInput>("damaged", "not the shard"));
}

TEST_F(Pack, ANewerFormatIsRefused) {
  io::Hdf5Writer manifest;
  manifest.set_attribute("/", "format_version", std::int64_t{2});
  manifest.save(out / "manifest.h5");
  EXPECT_THAT(opening(), throws_with<BadInput>("newer Lockstep", "format_version is 2"));
}

TEST_F(Pack, TheCachePacksOnceAndNoticesChanges) {
  int packs = 0;
  const PackOptions counting{.packed = [&](const PackReport&) { ++packs; }};
  const fs::path first = find_or_pack(source, cache, counting);
  EXPECT_EQ(first.parent_path(), cache);
  EXPECT_EQ(find_or_pack(source / "train/..", cache, counting), first);
  EXPECT_EQ(find_or_pack(first, cache, counting), first);
  EXPECT_EQ(packs, 1);

  const fs::path image = source / "train/class00/0000.ppm";
  const auto written = fs::last_write_time(image);
  testing::write_image(image, kShape, 0, 99);
  fs::last_write_time(image, written - std::chrono::hours(1));
  EXPECT_NE(Dataset(find_or_pack(source, cache)).hash(), Dataset(first).hash());
  fs::remove(image);
  EXPECT_EQ(Dataset(find_or_pack(source, cache)).split("train").size(), 11);
}

TEST_F(Pack, TheCacheDoesNotRememberSkipBad) {
  testing::write_bytes(source / "train/class00/empty.jpg", "");
  find_or_pack(source, cache, {.skip_bad = true});
  EXPECT_THAT([&] { find_or_pack(source, cache); }, throws_with<BadInput>("empty.jpg"));
}

TEST_F(Pack, APurgedCacheEntryIsPackedAgain) {
  const fs::path entry = find_or_pack(source, cache);
  const auto before = files_in(cache);
  fs::remove(entry / shard.filename());
  EXPECT_EQ(find_or_pack(source, cache), entry);
  EXPECT_TRUE(files_in(cache) == before);
}

TEST_F(Pack, TheLoserOfARaceUsesTheWinnersPack) {
  fs::path winner;
  const auto overtake = [&](Index, Index) { winner = find_or_pack(source, cache); };
  const fs::path loser = find_or_pack(source, cache, {.progress = overtake});
  EXPECT_EQ(loser, winner);
  EXPECT_NO_THROW(Dataset(loser).verify());
  EXPECT_THAT(names_in(cache), ElementsAre(winner.filename()));
}

TEST_F(Pack, TheCacheKeepsTwoUnusedVersionsOfADatasetAndAllThatAreInUse) {
  const fs::path in_use = find_or_pack(source, cache);
  const auto end_job = [](const fs::path& entry, int hours_ago) {
    for (const std::string& name : names_in(entry)) {
      if (io::is_lease_name(name)) fs::remove(entry / name);
    }
    fs::last_write_time(entry, fs::file_time_type::clock::now() - std::chrono::hours(hours_ago));
    return entry;
  };
  const fs::path other = end_job(find_or_pack(testing::write_idx(folder / "idx"), cache), 100);
  std::vector<fs::path> versions;
  for (int edit = 0; edit < 5; ++edit) {
    testing::write_image(source / fmt::format("train/class00/new{}.ppm", edit), kShape, 0,
                         50 + edit);
    versions.push_back(end_job(find_or_pack(source, cache), 10 - edit));
  }
  EXPECT_THAT(names_in(cache), ::testing::UnorderedElementsAre(
                                   in_use.filename(), other.filename(), versions[2].filename(),
                                   versions[3].filename(), versions[4].filename()));

  // Room for one, which is the one last used. A folder that is no copy is not the cache's.
  const fs::path mine = cache / "notes-0123456789abcdef";
  testing::write_bytes(mine / "thesis.tex", "mine");
  const auto bytes = static_cast<std::uintmax_t>(Dataset(versions[3]).bytes());
  EXPECT_THAT(remove_old_copies(
                  versions[4], {.bytes = bytes + fs::file_size(versions[3] / "manifest.h5") + 100}),
              ::testing::SizeIs(2));
  EXPECT_THAT(names_in(cache),
              ::testing::UnorderedElementsAre(in_use.filename(), mine.filename(),
                                              versions[3].filename(), versions[4].filename()));
  EXPECT_THAT(remove_old_copies(versions[4], {.room = fs::space(cache).capacity}),
              ElementsAre(HasSubstr(versions[3])));
}

TEST_F(Pack, TheCacheKeepsWhatARunMayNeed) {
  const fs::path current = find_or_pack(source, cache);
  const auto copy_as = [&](const std::string& name) {
    pack(source, cache / name);
    return cache / name;
  };
  const fs::path pinned = copy_as("pinned-0123456789abcdef");
  record_source(pinned, "source");
  testing::write_bytes(folder / "a run/checkpoint.h5", "");
  EXPECT_NE(pin_copies(cache, Dataset(pinned).hash(), {folder / "a run", "hash"}), "");
  const fs::path of_first_release = copy_as("old-0123456789abcdef");
  EXPECT_THAT(remove_old_copies(current, {.bytes = 0}), ElementsAre());
  fs::remove_all(folder / "a run");
  EXPECT_THAT(remove_old_copies(current, {.bytes = 0}), ElementsAre(HasSubstr(pinned)));
  EXPECT_TRUE(fs::exists(of_first_release));
}

}  // namespace
}  // namespace lockstep::data
