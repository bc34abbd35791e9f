#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/data/annotation.hpp"
#include "lockstep/io/image_part.hpp"

namespace lockstep::data {

class ImageCache;
class Shard;
struct SplitRecord;

/// A sample's image as it was packed.
struct ImageFile {
  /// The image's path in the raw dataset.
  std::string origin;
  /// As io::image_kind.
  std::string kind;
  Index bytes = 0;
  Index height = 0;
  Index width = 0;
};

/// A split's shards, and the cache in front of them. Thread-safe, but for `use_cache` and
/// `decode_with`.
class SampleStore {
 public:
  /// Takes the arguments of Split's constructor. `record` must outlive the store.
  SampleStore(const std::filesystem::path& folder, const SplitRecord& record, Index kept_open);
  /// A selection of `samples`, which are numbered through `parts` one after another.
  SampleStore(const SplitRecord& record, const std::vector<const SampleStore*>& parts,
              std::span<const Index> samples);

  Index size() const { return places_.empty() ? shard_ends_.back() : std::ssize(places_); }
  const std::vector<std::shared_ptr<const Shard>>& shards() const { return shards_; }

  /// Null for none.
  const std::shared_ptr<ImageCache>& cache() const { return cache_; }
  void use_cache(std::shared_ptr<ImageCache> cache) { cache_ = std::move(cache); }
  /// As for io::decode_image.
  void decode_with(int bits) { bits_ = bits; }

  /// At least the pixels that `choose` wants, or all if it is null. They are the same with any
  /// cache.
  io::ImagePart image(Index index, Index reduction, const io::ChoosePart& choose = nullptr) const;
  Annotation annotation(Index index) const;
  void read_ahead(Index index) const;
  /// As Split::checksums.
  std::vector<std::uint64_t> checksums() const;

  /// Reads every shard's index now, and not with its first sample.
  void open_shards() const;
  /// Each sample's path in the raw dataset.
  std::vector<std::string> origins() const;
  /// Slow.
  ImageFile describe(Index index) const;

 private:
  /// A sample's shard, and its number there.
  std::pair<const Shard*, Index> locate(Index index) const;
  Index place_of(Index index) const { return places_.empty() ? index : places_[index]; }

  const SplitRecord* record_;
  std::vector<std::shared_ptr<const Shard>> shards_;
  std::vector<Index> shard_ends_;
  /// Each sample's number among all that the shards hold; empty if it has them all, in order.
  std::vector<Index> places_;
  std::shared_ptr<ImageCache> cache_;
  int bits_ = io::kWideBits;
};

}  // namespace lockstep::data
