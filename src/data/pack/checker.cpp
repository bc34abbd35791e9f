#include "data/pack/checker.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <future>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/base/numbers.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::data {
namespace {

// A chunk ends at whichever of these it reaches first.
constexpr Index kChunkSamples = 2048;
constexpr Index kChunkBytesPerThread = Index{8} << 20U;

void run_on_threads(int threads, const std::function<void()>& work) {
  std::vector<std::future<void>> others;
  for (int i = 1; i < threads; ++i) others.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& other : others) other.get();
}

/// Whether the boxes, in pixels, were drawn on an image of the size that `stated` gives and not on
/// `image`. If they fit both, a size in the image's proportions is no slip, but that of an
/// original.
bool drawn_at_another_size(const Annotation& stated, const io::Image& image) {
  // A pixel is allowed throughout, for rounding and for counting from 1.
  const Point was{real(stated.width), real(stated.height)};
  const Point is{real(image.width), real(image.height)};
  const auto fits_only = [&](Point size, Point other) {
    return std::ranges::any_of(stated.objects, [&](const Object& object) {
      const auto fits = [&](Point in) {
        return object.box.right() <= in.x + 1 && object.box.bottom() <= in.y + 1;
      };
      return fits(size) && !fits(other);
    });
  };
  if (fits_only(was, is)) return true;
  const bool scaled = std::max(std::abs(was.x - is.x), std::abs(was.y - is.y)) > 1 &&
                      std::abs(was.x * is.y - was.y * is.x) <= std::max({was.x, was.y, is.x, is.y});
  return scaled && !stated.objects.empty() && !fits_only(is, was);
}

/// `image` has the top 8 of 16 bits.
int bulk_sample_of(const io::Image& image) {
  constexpr Index kHotOneIn = 50;
  std::array<Index, 256> counts{};
  for (const std::uint8_t sample : image.pixels) ++counts[sample];
  int level = 255;
  for (Index hot = counts[level]; level > 0 && hot * kHotOneIn <= std::ssize(image.pixels);) {
    hot += counts[--level];
  }
  return std::min(image.largest_wide_sample, level * 256 + 255);
}

}  // namespace

std::vector<Checked> Checker::check_some(Range samples, int threads) const {
  const Index most = std::min(kChunkSamples, samples.size());
  const Index most_bytes = kChunkBytesPerThread * std::max(threads, 1);
  std::vector<Checked> chunk(most);
  std::atomic<Index> claimed = 0;
  std::atomic<Index> bytes = 0;
  const auto work = [&] {
    std::shared_ptr<const io::InputFile> archive;  // The last one read stays open.
    for (Index i = 0; bytes < most_bytes && (i = claimed++) < most;) {
      chunk[i] = check(samples.begin + i, archive);
      bytes += std::ssize(chunk[i].image);
    }
  };
  run_on_threads(threads, work);
  chunk.resize(std::min(claimed.load(), most));
  return chunk;
}

std::vector<std::optional<std::uint64_t>> Checker::checksums(Range samples, int threads) const {
  std::vector<std::optional<std::uint64_t>> sums(samples.size());
  std::atomic<Index> claimed = 0;
  run_on_threads(threads, [&] {
    std::shared_ptr<const io::InputFile> archive;
    for (Index i = claimed++; i < samples.size(); i = claimed++) {
      try {
        sums[i] = checksum(read(samples.begin + i, archive));
      } catch (const BadInput&) {
        sums[i] = std::nullopt;
      }
    }
  });
  return sums;
}

Checked Checker::check(Index sample, std::shared_ptr<const io::InputFile>& archive) const {
  try {
    Checked checked{.image = read(sample, archive)};
    const std::string origin = source_->root / split_->origins[sample];
    const io::Image image = io::decode_image(checked.image, origin);
    checked.largest_wide_sample = image.largest_wide_sample;
    if (image.largest_wide_sample > 0) checked.bulk_wide_sample = bulk_sample_of(image);
    if (split_->annotations.empty()) return checked;
    const Annotation& stated = split_->annotations[sample];
    checked.annotation =
        fit_to_image(stated, split_->units, image.width, image.height, image.orientation);
    if (checked.annotation->stated_size == StatedSize::wrong &&
        drawn_at_another_size(stated, image)) {
      checked.fault = fmt::format(
          "{}: the image is {} x {}, but was annotated at {} x {}. Restore the original, or give "
          "the annotation this size and boxes to match",
          origin, image.width, image.height, stated.width, stated.height);
    }
    return checked;
  } catch (const BadInput& fault) {
    return {.fault = fault.what()};
  }
}

std::vector<std::byte> Checker::read(Index sample,
                                     std::shared_ptr<const io::InputFile>& archive) const {
  if (read_) return read_(sample);
  const Place place = split_->place(sample);
  const std::filesystem::path origin = source_->root / split_->origins[sample];
  if (!place.in_archive()) return io::read_image_bytes(origin);
  if (std::cmp_greater(place.size, io::kMaxImageBytes)) {
    throw BadInput("{}: {} bytes is over the limit of {} for an image", origin.string(), place.size,
                   io::kMaxImageBytes);
  }
  const std::filesystem::path path = source_->root / source_->files[place.archive];
  if (!archive || archive->path() != path) archive = std::make_shared<io::InputFile>(path);
  std::vector<std::byte> image(place.size);
  archive->read(place.offset, image);
  return image;
}

}  // namespace lockstep::data
