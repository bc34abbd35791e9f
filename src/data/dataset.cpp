#include "lockstep/data/dataset.hpp"

#include <algorithm>

#include "lockstep/base/error.hpp"

#include "data/manifest.hpp"
#include "data/shard.hpp"

namespace lockstep::data {
namespace {

/// For each split. A process is commonly allowed 1024 open files.
constexpr std::size_t kShardsKeptOpen = 256;

}  // namespace

Split::Split(const std::filesystem::path& folder, const SplitRecord& record) : record_(&record) {
  Index end = 0;
  for (const ShardRecord& shard : record.shards) {
    shards_.push_back(std::make_shared<Shard>(folder, shard, shards_.size() < kShardsKeptOpen));
    end += shard.samples;
    shard_ends_.push_back(end);
  }
}

const std::string& Split::name() const {
  return record_->name;
}

std::span<const std::int32_t> Split::column(std::string_view name) const {
  const auto found = record_->columns.find(name);
  if (found == record_->columns.end()) {
    throw BadInput("the split '{}' of {} has no '{}' labels; is it a dataset for another task?",
                   record_->name, shards_.front()->path().parent_path().string(), name);
  }
  return found->second;
}

io::Image Split::image(Index index) const {
  if (index < 0 || index >= size()) {
    throw Failure("the split '{}' has {} samples, and no number {}", name(), size(), index);
  }
  const Index number = std::ranges::upper_bound(shard_ends_, index) - shard_ends_.begin();
  const Index first = number == 0 ? 0 : shard_ends_[number - 1];
  const Shard& shard = *shards_[number];
  return io::decode_image(shard.read(index - first), shard.path().native());
}

Dataset::Dataset(const std::filesystem::path& folder)
    : folder_(folder), manifest_(std::make_shared<const Manifest>(read_manifest(folder))) {
  for (const SplitRecord& split : manifest_->splits) splits_.emplace_back(folder, split);
}

const std::string& Dataset::kind() const {
  return manifest_->kind;
}

const std::vector<std::string>& Dataset::class_names() const {
  return manifest_->class_names;
}

const std::string& Dataset::hash() const {
  return manifest_->hash;
}

bool Dataset::has(std::string_view split) const {
  return std::ranges::count(splits_, split, &Split::name) != 0;
}

const Split& Dataset::split(std::string_view name) const {
  std::string names;
  for (const Split& split : splits_) {
    if (split.name() == name) return split;
    names += (names.empty() ? "" : ", ") + split.name();
  }
  throw BadInput("the {} dataset in {} has no split '{}', only {}", kind(), folder_.string(), name,
                 names);
}

Index Dataset::bytes() const {
  Index total = 0;
  for (const SplitRecord& split : manifest_->splits) {
    for (const ShardRecord& shard : split.shards) total += shard.bytes;
  }
  return total;
}

void Dataset::verify(Index part, Index parts) const {
  Index number = 0;
  for (const Split& split : splits_) {
    for (const auto& shard : split.shards_) {
      if (number++ % parts == part) shard->verify();
    }
  }
}

}  // namespace lockstep::data
