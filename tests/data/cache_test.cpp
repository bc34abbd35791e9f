// The image cache, and drawing from parts of images.

#include <algorithm>
#include <array>
#include <csignal>

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lockstep/data/image/draw.hpp"
#include "lockstep/data/loader/image_cache.hpp"
#include "lockstep/data/loader/sample_store.hpp"
#include "lockstep/data/pack.hpp"

#include "data/image/separable.hpp"
#include "support/datasets.hpp"
#include "support/jpeg.hpp"
#include "support/temp_dir.hpp"

namespace lockstep::data {
namespace {

using testing::as_jpeg;
using testing::noise_image;
using Pixels = std::vector<std::uint8_t>;

constexpr std::size_t kMebibyte = std::size_t{1} << 20U;

/// Of 30,000 bytes by default.
io::Image plain(Index sample, Index side = 100) {
  return {side, side, Pixels(3 * side * side, static_cast<std::uint8_t>(sample))};
}

/// Whether it was there.
bool visit(ImageCache& cache, Index sample) {
  const auto found = cache.find(sample, 1, nullptr);
  if (!found) cache.keep(sample, 1, plain(sample), false);
  EXPECT_TRUE(!found || found->held == plain(sample)) << sample;
  return found.has_value();
}

Range any_part(Index extent, Random& random) {
  const Index begin = random.below(extent);
  return {begin, begin + 1 + random.below(extent - begin)};
}

Pixels pixels_in(const io::ImagePart& image, const io::Wanted& part) {
  const Rows rows = rows_of(image, {part.rows, part.columns});
  Pixels pixels;
  for (Index y = 0; y < rows.count; ++y) {
    const std::uint8_t* row = rows.first + y * rows.stride;
    pixels.insert(pixels.end(), row, row + rows.length);
  }
  return pixels;
}

TEST(ImageCache, HitsInEveryEpochAsOftenAsItsSizeAllows) {
  const auto cache = ImageCache::create(100, kMebibyte);
  for (Index epoch = 0; epoch < 4; ++epoch) {
    const std::vector<Index> order = Random(0, epoch, 0, "epoch").permutation(100);
    EXPECT_EQ(std::ranges::count_if(order, [&](Index sample) { return visit(*cache, sample); }),
              epoch == 0 ? 0 : 34);
  }
  const ImageCache::Usage usage = cache->usage();
  EXPECT_TRUE(usage.full);
  EXPECT_EQ(usage.hits, 3 * 34);
  EXPECT_EQ(usage.misses, 400 - 3 * 34);
  EXPECT_LE(usage.bytes, kMebibyte);
  EXPECT_NEAR(usage.bytes_for_all, 3'000'000, 20'000);
}

TEST(ImageCache, KeepsSizesApartUnlessAnImageHasOnlyOne) {
  const auto cache = ImageCache::create(2, kMebibyte);
  cache->keep(0, 1, plain(0), false);
  cache->keep(0, 4, plain(7, 25), false);
  cache->keep(1, 1, plain(1), true);
  EXPECT_FALSE(cache->find(0, 2, nullptr));
  EXPECT_EQ(cache->find(0, 4, nullptr).value().held, plain(7, 25));
  EXPECT_EQ(cache->find(1, 8, nullptr).value().held, plain(1));
}

TEST(ImageCache, PassesOverAGiant) {
  const auto cache = ImageCache::create(2, kMebibyte);
  cache->keep(0, 1, plain(0, 1000), false);
  EXPECT_FALSE(cache->wants(0, 1));
  EXPECT_FALSE(cache->holds(0));
  EXPECT_FALSE(visit(*cache, 1));
  EXPECT_TRUE(visit(*cache, 1));
}

TEST(ImageCache, StopsGrowingWhenMemoryRunsShort) {
  const auto cache = ImageCache::create(20, 1024 * kMebibyte);
  cache->grow_while([] { return false; });
  for (Index sample = 0; sample < 20; ++sample) cache->keep(sample, 1, plain(sample, 1000), false);
  EXPECT_TRUE(cache->usage().full);
  EXPECT_EQ(cache->usage().images, 11) << "it first asks at 32 MiB";
}

TEST(ImageCache, OutlivesAProcessThatDiesWhileAddingToIt) {
  const auto cache = ImageCache::create(8, 64 * kMebibyte);
  visit(*cache, 0);
  const pid_t child = fork();
  if (child == 0) {
    const auto joined = ImageCache::join(8, cache->address());
    if (!joined || !visit(*joined, 0)) _exit(1);
    visit(*joined, 1);
    // It is asked between claiming an image and writing it.
    joined->grow_while([] { return raise(SIGKILL) == 0; });
    joined->keep(2, 1, plain(2, 3400), false);
    _exit(1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  ASSERT_EQ(status, SIGKILL);
  EXPECT_TRUE(visit(*cache, 1));
  EXPECT_FALSE(visit(*cache, 2));
  EXPECT_FALSE(visit(*cache, 3));
  EXPECT_TRUE(visit(*cache, 3));
}

TEST(ImageCache, IsOnlyJoinedWhileItLives) {
  auto cache = ImageCache::create(8, kMebibyte);
  const std::string address = cache->address();
  cache.reset();
  cache = ImageCache::create(8, kMebibyte);  // With the same descriptor.
  EXPECT_FALSE(ImageCache::join(8, address));
  EXPECT_FALSE(ImageCache::create(8, 100));
}

TEST(ImageCache, ARefusedWriteOnlyEndsItsGrowth) {
  const auto refused = [] {
    const auto cache = ImageCache::create(8, kMebibyte);
    const rlimit limit{50'000, 50'000};
    if (std::signal(SIGXFSZ, SIG_IGN) == SIG_ERR || setrlimit(RLIMIT_FSIZE, &limit) != 0) return 2;
    visit(*cache, 0);
    visit(*cache, 1);
    return visit(*cache, 0) && !visit(*cache, 1) && cache->usage().full ? 0 : 1;
  };
  EXPECT_EXIT(_exit(refused()), ::testing::ExitedWithCode(0), "");
}

/// JPEGs of noise in every form, and a PPM.
class Images : public ::testing::Test {
 protected:
  Images() : dataset_(pack_images()), split_(dataset_.split("train")) {}

  std::filesystem::path pack_images() const {
    const std::array<testing::JpegForm, 8> forms{{{},
                                                  {.across = 1, .down = 1},
                                                  {.down = 1},
                                                  {.across = 1},
                                                  {.across = 4, .down = 1},
                                                  {.across = 4},
                                                  {.grey = true},
                                                  {.progressive = true}}};
    const auto root = testing::write_class_folders(dir_ / "raw", {.classes = 2, .images = 5});
    for (Index i = 0; i < std::ssize(forms); ++i) {
      Random random(0, i, 0, "image");
      testing::write_bytes(
          root / fmt::format("train/class{:02}/{:04}.ppm", i / 5, i % 5),
          as_jpeg(noise_image(70 + random.below(60), 300 + random.below(90), random), forms[i]));
    }
    return find_or_pack(root, dir_ / "cache");
  }

  testing::TempDir dir_;
  Dataset dataset_;
  Split split_;
};

TEST_F(Images, APartHasThePixelsOfTheWholeWithAnyCache) {
  std::vector<io::ImagePart> wholes;
  wholes.reserve(4 * split_.size());
  for (Index i = 0; i < 4 * split_.size(); ++i) {
    wholes.push_back(io::all_of(split_.image(i / 4, std::array{1, 2, 4, 8}[i % 4])));
  }
  for (const std::size_t bytes : {std::size_t{0}, kMebibyte / 4, 8 * kMebibyte}) {
    const auto cache = ImageCache::create(split_.size(), bytes);
    split_.store().use_cache(cache);
    Index narrowed = 0;
    for (Index trial = 0; trial < 2000; ++trial) {
      Random random(0, trial, 0, "part");
      const Index i = random.below(std::ssize(wholes));
      const io::Wanted wanted{any_part(wholes[i].height, random),
                              any_part(wholes[i].width, random)};
      const io::ImagePart part = split_.store().image(i / 4, std::array{1, 2, 4, 8}[i % 4],
                                                      [&](Index, Index) { return wanted; });
      ASSERT_EQ(part.width, wholes[i].width);
      ASSERT_EQ(pixels_in(part, wanted), pixels_in(wholes[i], wanted)) << bytes << ' ' << trial;
      narrowed += part.held.width < part.width ? 1 : 0;
    }
    EXPECT_EQ(narrowed > 300, bytes < kMebibyte);
    if (!cache) continue;
    EXPECT_GT(cache->usage().hits, bytes < kMebibyte ? 100 : 1900);
  }
}

/// OpenCV keeps more than 8 bits between its passes, so the image leaves room for overshoot.
TEST(Draw, FiltersAgreeWithOpenCv) {
  const testing::TempDir dir;
  const testing::DatasetShape shape{.classes = 2, .images = 1, .height = 45, .width = 61};
  const auto root = testing::write_class_folders(dir / "raw", shape);
  Random noise(0, 0, 0, "image");
  std::string file = "P6\n61 45\n255\n";
  for (Index i = 0; i < Index{3} * 45 * 61; ++i) file += static_cast<char>(64 + noise.below(128));
  testing::write_bytes(root / "train/class00/0000.ppm", file);
  const Dataset dataset(find_or_pack(root, dir / "cache"));
  const Split& split = dataset.split("train");

  for (Index trial = 0; trial < 500; ++trial) {
    Random random(0, trial, 0, "warp");
    const Warp how{{any_part(50, random), any_part(70, random)},
                   {any_part(40, random), any_part(40, random)},
                   random.chance(0.5),
                   static_cast<Filter>(trial % 5),
                   Colour{1, 2, 3}};
    Pixels ours(std::size_t{3} * 40 * 40, 9);
    Pixels theirs = ours;
    draw(split, 0, {45, 61}, how, {ours, {40, 40}});
    warp(split.image(0), how, {theirs, {40, 40}});
    for (std::size_t i = 0; i < ours.size(); ++i) ASSERT_NEAR(ours[i], theirs[i], 1) << trial;
  }
}

TEST_F(Images, AQuarterTurnMovesEveryPixelToItsPlace) {
  const io::Image image = split_.image(0);
  Pixels canvas(std::size_t{3} * 20 * 30);
  draw(split_, 0, {image.height, image.width}, Affine{{0, -1, 50}, {1, 0, -200}}, {20, 30},
       {canvas, {20, 30}});
  for (Index i = 0; i < std::ssize(canvas); ++i) {
    const Index row = 49 - i / 3 % 30;
    const Index column = 200 + i / 3 / 30;
    ASSERT_EQ(canvas[i], image.pixels[3 * (row * image.width + column) + i % 3]) << i;
  }
}

}  // namespace
}  // namespace lockstep::data
