#include "data/pack/shard_plan.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include <sys/stat.h>

#include "lockstep/base/hash.hpp"
#include "lockstep/data/shards/manifest.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::data {
namespace {

constexpr Index kSamplesStampedAtOnce = 1024;
// What a shard holds besides images and their names.
constexpr Index kBytesPerShard = 16384;
constexpr Index kBytesPerSample = 80;
constexpr std::uint64_t kSmallestShardBytes = std::uint64_t{64} << 20U;
constexpr std::uint64_t kShardsWanted = 1024;

/// Small shards need little memory to write and keep many ranks busy, but each is a file to hold
/// open. A power of two, so that a few more images do not move every boundary.
Index shard_bytes_for(const std::vector<FileStamp>& stamps, Index most) {
  std::uint64_t total = 0;
  for (const FileStamp& stamp : stamps) total += stamp.size;
  const std::uint64_t wanted = std::bit_ceil(std::max(total / kShardsWanted, kSmallestShardBytes));
  return std::min(static_cast<Index>(wanted), most);
}

/// Each sample's size and version.
WorkResult stamp_samples(const Source& source, const SourceSplit& split, Range samples) {
  WorkResult findings;
  std::map<Index, FileStamp> archives;
  for (Index sample = samples.begin; sample < samples.end; ++sample) {
    const Place place = split.place(sample);
    FileStamp stamp;
    if (place.in_archive()) {
      if (!archives.contains(place.archive)) {
        archives[place.archive] = stamp_of(source.root / source.files[place.archive]);
      }
      stamp = {place.size, archives[place.archive].version};
    } else {
      stamp = stamp_of(source.root / split.origins[sample]);
    }
    // An image that is too large will not be packed.
    if (std::cmp_greater(stamp.size, io::kMaxImageBytes)) stamp.size = 0;
    findings.numbers.insert(findings.numbers.end(), {stamp.size, stamp.version});
  }
  return findings;
}

std::vector<FileStamp> stamp_split(const Source& source, const SourceSplit& split) {
  const Index count = std::ssize(split.origins);
  const auto stamp_block = [&](Index block) {
    const Index first = block * kSamplesStampedAtOnce;
    return stamp_samples(source, split, {first, std::min(first + kSamplesStampedAtOnce, count)});
  };
  std::vector<FileStamp> stamps;
  for (const WorkResult& block :
       source.pack_ranks->share(ceil_div(count, kSamplesStampedAtOnce), stamp_block)) {
    for (std::size_t i = 0; i < block.numbers.size(); i += 2) {
      stamps.push_back({block.numbers[i], block.numbers[i + 1]});
    }
  }
  return stamps;
}

PlannedShard plan_shard(const SourceSplit& split, const std::vector<FileStamp>& stamps, Index first,
                        Index shard_bytes) {
  PlannedShard shard{.split = &split, .samples = {first, first}, .bytes = kBytesPerShard};
  Hasher key;
  key.add(kFormatVersion).add(split.name);
  Index image_bytes = 0;
  do {
    const Index sample = shard.samples.end++;
    key.add(split.origins[sample]).add(stamps[sample].version);
    for (const auto& [name, values] : split.columns) key.add(name).add(values[sample]);
    if (!split.annotations.empty()) {
      const std::vector<std::byte> record = encode_annotation(split.annotations[sample]);
      key.add(record).add(static_cast<Index>(split.units));
      shard.bytes += std::ssize(record);
    }
    image_bytes += stamps[sample].size;
    shard.bytes += stamps[sample].size + std::ssize(split.origins[sample]) + kBytesPerSample;
  } while (shard.samples.end < std::ssize(stamps) && image_bytes < shard_bytes);
  shard.key = key.hex();
  return shard;
}

}  // namespace

FileStamp stamp_of(const std::filesystem::path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) return {};
  // The change time too: `cp -p` and `rsync` set the modification time back.
  const std::array<Index, 5> facts{status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                                   status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  return {status.st_size, static_cast<Index>(checksum(std::as_bytes(std::span(facts))))};
}

std::vector<PlannedShard> plan_shards(const Source& source, Index shard_bytes) {
  std::vector<PlannedShard> plan;
  for (const SourceSplit& split : source.splits) {
    const std::vector<FileStamp> stamps = stamp_split(source, split);
    const Index bytes = shard_bytes_for(stamps, shard_bytes);
    for (Index first = 0, number = 0; first < std::ssize(stamps); first = plan.back().samples.end) {
      plan.emplace_back(plan_shard(split, stamps, first, bytes)).number = number++;
    }
  }
  Hasher all;
  for (const PlannedShard& shard : plan) all.add(shard.key);
  source.pack_ranks->require_same(all.hex());
  return plan;
}

}  // namespace lockstep::data
