#include "lockstep/data/dataset.hpp"

#include <algorithm>

#include <sys/resource.h>

#include "lockstep/base/error.hpp"

#include "data/manifest.hpp"
#include "data/sample_store.hpp"
#include "data/shard.hpp"

namespace lockstep::data {
namespace {

/// How many of `shards` may stay open: half the process's descriptors, the rest being for MPI and
/// CUDA. Opening is slow on cluster file systems, so the soft limit, often 1024, is raised first.
Index shards_kept_open(Index shards) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::clamp<rlim_t>(2 * shards, limit.rlim_cur, limit.rlim_max);
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<Index>(std::min<rlim_t>(shards, limit.rlim_cur / 2));
}

}  // namespace

Split::Split(const std::filesystem::path& folder, const SplitRecord& record, Index kept_open)
    : record_(&record),
      store_(std::make_shared<SampleStore>(folder, record, kept_open)),
      size_(store_->size()) {}

const std::string& Split::name() const {
  return record_->name;
}

std::span<const std::int32_t> Split::column(std::string_view name) const {
  const auto found = record_->columns.find(name);
  if (found == record_->columns.end()) {
    throw BadInput("the split '{}' of {} has no '{}' labels; is it a dataset for another task?",
                   record_->name, store_->shards().front()->path().parent_path().string(), name);
  }
  return found->second;
}

io::Image Split::image(Index index, Index reduction) const {
  return store_->image(index, reduction).held;
}

Annotation Split::annotation(Index index) const {
  return store_->annotation(index);
}

Index Split::most_objects() const {
  return std::ranges::max(column("objects"));
}

void Split::read_ahead(Index index) const {
  store_->read_ahead(index);
}

Dataset::Dataset(const std::filesystem::path& folder)
    : folder_(folder), manifest_(std::make_shared<const Manifest>(read_manifest(folder))) {
  Index shards = 0;
  for (const SplitRecord& split : manifest_->splits) shards += std::ssize(split.shards);
  Index kept_open = shards_kept_open(shards);
  for (const SplitRecord& split : manifest_->splits) {
    splits_.emplace_back(folder, split, kept_open);
    kept_open -= std::ssize(split.shards);
  }
}

const std::string& Dataset::kind() const {
  return manifest_->kind;
}

const std::vector<std::string>& Dataset::class_names() const {
  return manifest_->class_names;
}

const std::vector<std::string>& Dataset::class_ids() const {
  return manifest_->class_ids;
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
    for (const auto& shard : split.store().shards()) {
      if (number++ % parts == part) shard->verify();
    }
  }
}

}  // namespace lockstep::data
