#include "data/sample_store.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"

#include "data/costs.hpp"
#include "data/image_cache.hpp"
#include "data/shard.hpp"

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

std::pair<const Shard*, Index> SampleStore::locate(Index index) const {
  if (index < 0 || index >= size()) {
    throw Failure("the split '{}' has {} samples, and no number {}", record_->name, size(), index);
  }
  const Index number = std::ranges::upper_bound(shard_ends_, index) - shard_ends_.begin();
  const Index first = number == 0 ? 0 : shard_ends_[number - 1];
  return {shards_[number].get(), index - first};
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
    part = choose && !to_keep ? io::decode_part(file, name, reduction, choose)
                              : io::all_of(io::decode_image(file, name, reduction));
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
