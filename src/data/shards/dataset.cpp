#include "lockstep/data/dataset.hpp"

#include <algorithm>

#include <sys/resource.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/loader/sample_store.hpp"
#include "lockstep/data/shards/manifest.hpp"

#include "data/shards/shard.hpp"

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

std::vector<const SampleStore*> stores_of(const std::vector<Split>& splits) {
  std::vector<const SampleStore*> stores;
  stores.reserve(splits.size());
  for (const Split& split : splits) stores.push_back(&split.store());
  return stores;
}

}  // namespace

std::string class_column(std::size_t number) {
  return fmt::format("class_{}", number);
}

std::vector<std::int32_t> classes_of(const Columns& columns, Index sample) {
  std::vector<std::int32_t> classes;
  for (const auto& [name, values] : columns) {
    const bool holds_classes = name == "label" || name.starts_with("class_");
    if (holds_classes && values[sample] >= 0) classes.push_back(values[sample]);
  }
  std::ranges::sort(classes);
  return classes;
}

Split::Split(const std::filesystem::path& folder, std::shared_ptr<const SplitRecord> record,
             Index kept_open)
    : record_(std::move(record)),
      store_(std::make_shared<SampleStore>(folder, *record_, kept_open)),
      size_(store_->size()) {}

Split::Split(std::shared_ptr<const SplitRecord> record, const std::vector<Split>& parts,
             std::span<const Index> samples)
    : record_(std::move(record)),
      store_(std::make_shared<SampleStore>(*record_, stores_of(parts), samples)),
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

bool Split::is_multi_label() const {
  return record_->columns.contains(class_column(0));
}

std::vector<std::int32_t> Split::classes_of(Index index) const {
  return data::classes_of(record_->columns, index);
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

std::vector<std::uint64_t> Split::checksums() const {
  return store_->checksums();
}

void Split::read_ahead(Index index) const {
  store_->read_ahead(index);
}

Dataset::Dataset(const std::filesystem::path& folder)
    : folder_(folder),
      manifest_(std::make_shared<const Manifest>(read_manifest(folder))),
      hash_(manifest_->hash) {
  Index shards = 0;
  for (const SplitRecord& split : manifest_->splits) shards += std::ssize(split.shards);
  Index kept_open = shards_kept_open(shards);
  for (const SplitRecord& split : manifest_->splits) {
    splits_.emplace_back(split.name, Split(folder, {manifest_, &split}, kept_open));
    kept_open -= std::ssize(split.shards);
  }
  if (image_bits() > 0) decode_with(image_bits());
  scored_name_ = manifest_->val_is_test || (kind() == "reid" && !unsplit()) ? "test" : "val";
}

Labels Dataset::labels() const {
  if (kind() == "reid") return Labels::identities;
  if (kind() == "detect") return Labels::boxes;
  return kind() == "text" ? Labels::polygons : Labels::classes;
}

const std::string& Dataset::kind() const {
  return manifest_->kind;
}

const std::vector<std::string>& Dataset::class_names() const {
  return manifest_->class_names;
}

std::string Dataset::names_of(std::span<const std::int32_t> classes) const {
  std::string names;
  for (const std::int32_t label : classes) {
    names += (names.empty() ? "" : ", ") + class_names().at(label);
  }
  return classes.empty() ? "no class" : names;
}

const std::vector<std::string>& Dataset::class_ids() const {
  return manifest_->class_ids;
}

const std::vector<std::string>& Dataset::skipped() const {
  return manifest_->skipped;
}

const std::vector<std::string>& Dataset::notes() const {
  return manifest_->notes;
}

const std::vector<std::string>& Dataset::account() const {
  return manifest_->account;
}

int Dataset::image_bits() const {
  return static_cast<int>(manifest_->image_bits);
}

void Dataset::decode_with(int bits) const {
  for (const auto& [name, split] : splits_) split.store().decode_with(bits);
}

bool Dataset::unsplit() const {
  return manifest_->unsplit;
}

bool Dataset::tests_training_identities() const {
  return manifest_->tests_training_identities;
}

bool Dataset::val_is_drawn() const {
  return manifest_->val_is_drawn;
}

bool Dataset::has(std::string_view split) const {
  return std::ranges::any_of(splits_, [&](const auto& one) { return one.first == split; });
}

const Split& Dataset::split(std::string_view name) const {
  std::string names;
  for (const auto& [known, split] : splits_) {
    if (known == name) return split;
    names += (names.empty() ? "" : ", ") + known;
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
  for (const auto& [name, split] : splits_) {
    for (const auto& shard : split.store().shards()) {
      if (number++ % parts == part) shard->verify();
    }
  }
}

}  // namespace lockstep::data
