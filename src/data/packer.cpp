#include "data/packer.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/io/image.hpp"

#include "data/manifest.hpp"
#include "data/shard.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

// Images are checked a chunk at a time; a chunk ends at whichever of these it reaches first.
constexpr Index kChunkSamples = 2048;
constexpr Index kChunkBytes = Index{64} << 20U;

constexpr std::size_t kFaultsShown = 10;

struct Checked {
  std::vector<std::byte> image;
  /// Empty if the image decodes.
  std::string fault;
};

class Checker {
 public:
  Checker(const Source& source, const SourceSplit& split)
      : root_(source.root), split_(&split), read_(split.open ? split.open() : nullptr) {}

  /// The samples from `first` on: at least one.
  std::vector<Checked> check_chunk(Index first, int threads) const {
    const Index most = std::min(kChunkSamples, std::ssize(split_->origins) - first);
    std::vector<Checked> chunk(most);
    std::atomic<Index> claimed = 0;
    std::atomic<Index> bytes = 0;
    const auto work = [&] {
      for (Index i = 0; bytes < kChunkBytes && (i = claimed++) < most;) {
        chunk[i] = check(first + i);
        bytes += std::ssize(chunk[i].image);
      }
    };
    std::vector<std::future<void>> others;
    for (int i = 1; i < threads; ++i) others.push_back(std::async(std::launch::async, work));
    work();
    for (std::future<void>& other : others) other.get();
    chunk.resize(std::min(claimed.load(), most));
    return chunk;
  }

 private:
  Checked check(Index sample) const {
    const fs::path origin = root_ / split_->origins[sample];
    try {
      std::vector<std::byte> image = read_ ? read_(sample) : io::read_image_bytes(origin);
      io::decode_image(image, origin.native());
      return {.image = std::move(image)};
    } catch (const BadInput& fault) {
      return {.fault = fault.what()};
    }
  }

  fs::path root_;
  const SourceSplit* split_;
  SampleReader read_;
};

std::string listed(const std::vector<std::string>& faults) {
  std::string text;
  for (std::size_t i = 0; i < std::min(faults.size(), kFaultsShown); ++i) {
    text += "\n  " + faults[i];
  }
  return faults.size() > kFaultsShown ? text + "\n  and more" : text;
}

class Packer {
 public:
  Packer(const Source& source, fs::path folder, const PackOptions& options)
      : source_(&source),
        folder_(std::move(folder)),
        options_(&options),
        manifest_{.kind = source.kind, .class_names = source.class_names},
        report_{.format = source.format,
                .kind = source.kind,
                .classes = std::ssize(source.class_names),
                .skipped = source.faults,
                .notes = source.notes} {
    for (const SourceSplit& split : source.splits) total_ += std::ssize(split.origins);
  }

  PackReport run() {
    hasher_.add(source_->kind).add(report_.classes);
    for (const std::string& name : source_->class_names) hasher_.add(name);
    for (const SourceSplit& split : source_->splits) pack_split(split);
    if (doomed()) refuse();
    if (manifest_.splits.empty()) refuse_as_empty("the dataset");
    manifest_.hash = report_.hash = hasher_.hex();
    write_manifest(manifest_, folder_);
    return report_;
  }

 private:
  /// Checking then goes on for a while, so that one attempt names several faults.
  bool doomed() const { return !options_->skip_bad && !report_.skipped.empty(); }

  [[noreturn]] void refuse() const {
    throw BadInput(
        "some images cannot be used. Mend or remove them, or leave them out with --skip-bad:{}",
        listed(report_.skipped));
  }

  [[noreturn]] void refuse_as_empty(const std::string& what) const {
    throw BadInput("no image of {} can be used:{}", what, listed(report_.skipped));
  }

  void pack_split(const SourceSplit& split) {
    const Checker checker(*source_, split);
    const SplitRecord& record = manifest_.splits.emplace_back(SplitRecord{split.name});
    checksums_.clear();
    for (Index sample = 0; sample < std::ssize(split.origins);) {
      for (const Checked& checked : checker.check_chunk(sample, options_->threads)) {
        add(split, sample++, checked);
        ++done_;
      }
      if (doomed() && report_.skipped.size() > kFaultsShown) refuse();
      if (options_->progress) options_->progress(done_, total_);
    }
    if (doomed()) return;
    close_shard();
    if (checksums_.empty()) refuse_as_empty(fmt::format("the split '{}'", split.name));

    report_.splits.push_back({split.name, std::ssize(checksums_)});
    hasher_.add(split.name).add(std::as_bytes(std::span(checksums_)));
    for (const auto& [name, values] : record.columns) {
      hasher_.add(name).add(std::as_bytes(std::span(values)));
    }
  }

  void add(const SourceSplit& split, Index sample, const Checked& checked) {
    if (!checked.fault.empty()) {
      report_.skipped.push_back(checked.fault);
    } else if (!doomed()) {
      shard_.add(split, sample, checked.image);
      if (shard_.image_bytes() >= options_->shard_bytes) close_shard();
    }
  }

  void close_shard() {
    if (shard_.checksums().empty()) return;
    SplitRecord& split = manifest_.splits.back();
    split.shards.push_back(shard_.save(folder_ / shard_name(split.name, std::ssize(split.shards))));
    for (const auto& [name, values] : shard_.columns()) {
      split.columns[name].insert(split.columns[name].end(), values.begin(), values.end());
    }
    checksums_.insert(checksums_.end(), shard_.checksums().begin(), shard_.checksums().end());
    ++report_.shards;
    report_.bytes += split.shards.back().bytes;
    shard_ = ShardWriter();
  }

  const Source* source_;
  fs::path folder_;
  const PackOptions* options_;
  Manifest manifest_;
  PackReport report_;
  Hasher hasher_;
  ShardWriter shard_;
  /// Of the current split's closed shards.
  std::vector<std::uint64_t> checksums_;
  Index done_ = 0;
  Index total_ = 0;
};

}  // namespace

PackReport write_pack(const Source& source, const fs::path& folder, const PackOptions& options) {
  return Packer(source, folder, options).run();
}

}  // namespace lockstep::data
