#include "lockstep/data/loader/sample_store.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"
#include "lockstep/data/loader/costs.hpp"
#include "lockstep/data/loader/image_cache.hpp"

#include "data/shards/shard.hpp"

namespace lockstep::data {
namespace {

constexpr std::string_view kCaching = "cache";

}  // namespace

SampleStore::SampleStore(const std::filesystem::path& folder, const SplitRecord& record,
                         Index kept_open)
    : record_(&record) {
  Index end = 0;
  for (const ShardRecord& shard : record.shards) {
    shards_.push_back(std::make_shared<Shard>(folder, shard, std::ssize(shards_) < kept_open));
    end += shard.samples;
    shard_ends_.push_back(end);
  }
}

SampleStore::SampleStore(const SplitRecord& record, const std::vector<const SampleStore*>& parts,
                         std::span<const Index> samples)
    : record_(&record), bits_(parts.front()->bits_) {
  std::vector<Index> places;
  for (const SampleStore* part : parts) {
    const Index first = shard_ends_.empty() ? 0 : shard_ends_.back();
    shards_.insert(shards_.end(), part->shards_.begin(), part->shards_.end());
    for (const Index end : part->shard_ends_) shard_ends_.push_back(first + end);
    for (Index i = 0; i < part->size(); ++i) places.push_back(first + part->place_of(i));
  }
  for (const Index sample : samples) places_.push_back(places[sample]);
}

std::pair<const Shard*, Index> SampleStore::locate(Index index) const {
  if (index < 0 || index >= size()) {
    throw Failure("the split '{}' has {} samples, and no number {}", record_->name, size(), index);
  }
  const Index place = place_of(index);
  const Index number = std::ranges::upper_bound(shard_ends_, place) - shard_ends_.begin();
  const Index first = number == 0 ? 0 : shard_ends_[number - 1];
  return {shards_[number].get(), place - first};
}

io::ImagePart SampleStore::image(Index index, Index reduction, const io::ChoosePart& choose) const {
  const auto [shard, sample] = locate(index);
  if (cache_) {
    const Timed finding(kCaching);
    if (auto part = cache_->find(index, reduction, choose)) return std::move(*part);
  }
  const Timed reading(kReading);
  const std::vector<std::byte> file = shard->read(sample);
  const std::string& name = shard->path().native();
  const bool irreducible = !io::is_jpeg(file);
  if (irreducible) reduction = 1;
  const bool to_keep = cache_ && cache_->wants(index, reduction);

  io::ImagePart part;
  {
    const Timed decoding(kDecoding, index);
    part = choose && !to_keep ? io::decode_part(file, name, reduction, choose, bits_)
                              : io::all_of(io::decode_image(file, name, reduction, bits_));
  }
  if (to_keep) {
    const Timed keeping(kCaching);
    cache_->keep(index, reduction, part.held, irreducible);
  }
  return part;
}

Annotation SampleStore::annotation(Index index) const {
  const Timed reading(kReading);
  const auto [shard, sample] = locate(index);
  return shard->annotation(sample);
}

void SampleStore::read_ahead(Index index) const {
  const auto [shard, sample] = locate(index);
  const bool annotated = record_->columns.contains("objects");
  if (annotated || !cache_ || !cache_->holds(index)) shard->read_ahead(sample);
}

std::vector<std::uint64_t> SampleStore::checksums() const {
  std::vector<std::uint64_t> all;
  for (const auto& shard : shards_) std::ranges::copy(shard->checksums(), std::back_inserter(all));
  std::vector<std::uint64_t> own(size());
  for (Index i = 0; i < size(); ++i) own[i] = all[place_of(i)];
  return own;
}

std::vector<std::string> SampleStore::origins() const {
  std::vector<std::string> all;
  for (const auto& shard : shards_) {
    std::ranges::move(io::Hdf5Reader(shard->path()).read_strings("origins"),
                      std::back_inserter(all));
  }
  std::vector<std::string> own(size());
  for (Index i = 0; i < size(); ++i) own[i] = all[place_of(i)];
  return own;
}

void SampleStore::open_shards() const {
  for (const auto& shard : shards_) shard->read(0);
}

ImageFile SampleStore::describe(Index index) const {
  const auto [shard, sample] = locate(index);
  const std::vector<std::byte> file = shard->read(sample);
  const io::ImagePart corner = io::decode_part(
      file, shard->path().native(), 1, [](Index, Index) { return io::Wanted{{0, 1}, {0, 1}}; });
  return {io::Hdf5Reader(shard->path()).read_strings("origins").at(sample),
          std::string(io::image_kind(file)), std::ssize(file), corner.height, corner.width};
}

}  // namespace lockstep::data
