#include "data/checker.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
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
    const io::Image image =
        io::decode_image(checked.image, (source_->root / split_->origins[sample]).native());
    if (!split_->annotations.empty()) {
      checked.annotation = fit_to_image(split_->annotations[sample], split_->units, image.width,
                                        image.height, image.orientation);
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
