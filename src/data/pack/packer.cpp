// A shard is written under its key, which depends on its source files alone. Whichever rank of
// whichever attempt wrote it, a file of that name is therefore the right one.

#include "data/pack/packer.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/data/shards/folders.hpp"

#include "data/pack/account.hpp"
#include "data/pack/box_survey.hpp"
#include "data/pack/checker.hpp"
#include "data/pack/depth_survey.hpp"
#include "data/pack/hold_out.hpp"
#include "data/pack/shard_plan.hpp"
#include "data/shards/shard.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFaultsShown = 10;

std::string listed(const std::vector<std::string>& faults) {
  std::string text;
  for (std::size_t i = 0; i < std::min(faults.size(), kFaultsShown); ++i) {
    text += "\n  " + faults[i];
  }
  return faults.size() > kFaultsShown ? text + "\n  and more" : text;
}

/// `images` has each split's checksums, sorted.
void note_copies(std::map<std::string, std::vector<std::uint64_t>>& images,
                 std::vector<std::string>& notes) {
  const std::vector<std::pair<std::string, std::string>> pairs{{"val", "train"},
                                                               {"test", "train"},
                                                               {"query", "train"},
                                                               {"gallery", "train"},
                                                               {"test", "val"}};
  for (const auto& [split, other] : pairs) {
    const std::vector<std::uint64_t>& others = images[other];
    const Index copies = std::ranges::count_if(images[split], [&](std::uint64_t image) {
      return std::ranges::binary_search(others, image);
    });
    if (copies == 0) continue;
    notes.push_back(fmt::format("Images of {} that are in {} too: {}.", split, other, copies));
  }
}

class Packer {
 public:
  Packer(const Source& source, fs::path folder, const PackOptions& options)
      : source_(&source),
        pack_ranks_(source.pack_ranks),
        folder_(std::move(folder)),
        options_(&options),
        plan_(plan_shards(source, options.shard_bytes)),
        faults_(plan_.size()),
        fault_count_(source.faults.size()) {
    for (const SourceSplit& split : source.splits) total_ += std::ssize(split.origins);
  }

  WrittenPack run(std::string_view option) {
    const std::vector<Index> missing = find_missing();
    pack_ranks_->on_root([&] {
      remove_stale_files();
      require_space(folder_.parent_path(), space_for(missing), option);
      return std::string();
    });
    for (std::span rest(missing); !rest.empty() && !hopeless();) {
      const auto round = rest.first(std::min<std::size_t>(pack_ranks_->size(), rest.size()));
      write_round(round);
      rest = rest.subspan(round.size());
    }
    if (doomed()) {
      throw BadInput(
          "some images cannot be used. Mend or remove them, or leave them out with --skip-bad:{}",
          listed(all_faults()));
    }
    WrittenPack pack;
    pack_ranks_->on_root([&] {
      pack = gather();
      pack.report.resumed_shards = std::ssize(plan_) - std::ssize(missing);
      return std::string();
    });
    return pack;
  }

 private:
  /// Checking then goes on for a while, so that one attempt names several faults.
  bool doomed() const { return !options_->skip_bad && fault_count_ > 0; }
  bool hopeless() const { return doomed() && fault_count_ > kFaultsShown; }

  fs::path file_of(const PlannedShard& shard) const { return folder_ / (shard.key + ".h5"); }
  /// Apart from the shard, whose bytes are not to depend on where the source lies.
  fs::path faults_of(const PlannedShard& shard) const { return folder_ / (shard.key + ".faults"); }

  std::vector<std::string> all_faults() const {
    std::vector<std::string> all = source_->faults;
    for (const auto& some : faults_) all.insert(all.end(), some.begin(), some.end());
    return all;
  }

  void note_done(Index shard, const WorkResult& findings) {
    faults_[shard] = findings.texts;
    fault_count_ += findings.texts.size();
    done_ += plan_[shard].samples.size();
  }

  /// The shard's faults and its number of samples; nothing unless it is there and sound.
  WorkResult look_for(const PlannedShard& shard) const {
    try {
      const Index samples = read_shard_index(file_of(shard)).samples;
      if (samples == shard.samples.size()) return {.numbers = {samples}};
      return {io::Hdf5Reader(faults_of(shard)).read_strings("faults"), {samples}};
    } catch (const BadInput&) {
      return {};
    }
  }

  std::vector<Index> find_missing() {
    const std::vector<WorkResult> found =
        pack_ranks_->share(std::ssize(plan_), [&](Index shard) { return look_for(plan_[shard]); });
    std::vector<Index> missing;
    for (Index shard = 0; shard < std::ssize(plan_); ++shard) {
      found[shard].numbers.empty() ? missing.push_back(shard) : note_done(shard, found[shard]);
    }
    return missing;
  }

  /// A shard is on the disk twice while it is saved, and each rank saves one at a time.
  Index space_for(std::span<const Index> shards) const {
    Index total = 0;
    Index largest = 0;
    for (const Index shard : shards) {
      total += plan_[shard].bytes;
      largest = std::max(largest, plan_[shard].bytes);
    }
    return total + std::min(total, largest * pack_ranks_->size());
  }

  void remove_stale_files() const {
    std::set<fs::path> wanted;
    for (const PlannedShard& shard : plan_) wanted.insert({file_of(shard), faults_of(shard)});
    for (const std::string& name : names_in(folder_)) {
      if (!wanted.contains(folder_ / name)) fs::remove_all(folder_ / name);
    }
  }

  /// One shard for each rank.
  void write_round(std::span<const Index> shards) {
    const std::vector<WorkResult> written =
        pack_ranks_->share(std::ssize(shards), [&](Index i) { return write(plan_[shards[i]]); });
    for (Index i = 0; i < std::ssize(shards); ++i) note_done(shards[i], written[i]);
    if (options_->progress) options_->progress(done_, total_);
  }

  /// Returns the shard's faults.
  WorkResult write(const PlannedShard& shard) {
    if (!checker_ || &checker_->split() != shard.split) checker_.emplace(*source_, *shard.split);
    ShardWriter writer(folder_);
    std::vector<std::string> faults;
    for (Range rest = shard.samples; rest.size() > 0;) {
      for (const Checked& checked : checker_->check_some(rest, options_->threads)) {
        checked.fault.empty() ? writer.add(*shard.split, rest.begin, checked)
                              : faults.push_back(checked.fault);
        ++rest.begin;
      }
      pack_ranks_->advance();
      if (rest.size() > 0 && options_->progress) {
        options_->progress(done_ + rest.begin - shard.samples.begin, total_);
      }
    }
    // Even if the pack is doomed: the next attempt, mended or with --skip-bad, then has less to do.
    if (writer.empty()) return {faults};
    if (!faults.empty()) {
      io::Hdf5Writer file;
      file.write("faults", faults);
      file.save(faults_of(shard));
    }
    writer.save(file_of(shard));
    return {faults};
  }

  WrittenPack gather() const {
    WrittenPack pack{.report = {.format = source_->format,
                                .kind = source_->kind,
                                .classes = std::ssize(source_->class_names),
                                .skipped = all_faults(),
                                .notes = source_->notes},
                     .manifest = {.kind = source_->kind,
                                  .class_names = source_->class_names,
                                  .class_ids = source_->class_ids,
                                  .unsplit = source_->unsplit,
                                  .val_is_test = source_->val_is_test,
                                  .tests_training_identities = source_->tests_training_identities,
                                  .datasets = source_->datasets}};
    if (source_->splits.empty()) refuse_as_empty("the dataset");
    Hasher hasher;
    hasher.add(source_->kind).add(pack.report.classes);
    for (const std::string& name : source_->class_names) hasher.add(name);
    for (const std::string& id : source_->class_ids) hasher.add(id);
    std::map<std::string, std::vector<std::uint64_t>> images;
    DepthSurvey depths(source_->kind != "reid");
    for (const SourceSplit& split : source_->splits) {
      images[split.name] = gather_split(split, pack, hasher, depths);
    }
    note_copies(images, pack.report.notes);
    pack.manifest.hash = pack.report.hash = hasher.hex();
    pack.report.account = account_of(*source_, pack.manifest);
    if (source_->kind == "detect") survey_boxes(pack);
    settle_depth(depths.choose(), pack);
    pack.manifest.account = pack.report.account;
    pack.manifest.skipped = pack.report.skipped;
    pack.manifest.notes = pack.report.notes;
    return pack;
  }

  void settle_depth(const Depth& depth, WrittenPack& pack) const {
    if (!depth.doubt.empty() && !options_->skip_bad) {
      throw BadInput(
          "{}: {}. Bring the images to one depth; or pack them as they are with --skip-bad, and "
          "choose the depth with image.bits",
          source_->root.string(), depth.doubt);
    }
    pack.manifest.image_bits = depth.bits;
    if (depth.bits > 0) pack.report.notes.push_back(depth.note);
    if (!depth.doubt.empty()) pack.report.notes.push_back(depth.doubt + ". See image.bits.");
  }

  /// From the shards, since only they know the images' sizes.
  void survey_boxes(WrittenPack& pack) const {
    BoxSurvey survey(source_->class_names);
    for (const SplitRecord& split : pack.manifest.splits) {
      for (ShardRecord record : split.shards) {
        record.file = pack.files.at(record.file).filename();
        const Shard shard(folder_, record, /*keep_open=*/true);
        for (Index i = 0; i < record.samples; ++i) survey.add(split.name, shard.annotation(i));
        pack_ranks_->advance();
      }
    }
    pack.report.account.push_back(survey.describe_images());
    std::ranges::move(survey.notes(), std::back_inserter(pack.report.notes));
  }

  /// Returns the checksums of its images, sorted.
  std::vector<std::uint64_t> gather_split(const SourceSplit& split, WrittenPack& pack,
                                          Hasher& hasher, DepthSurvey& depths) const {
    SplitRecord record{split.name};
    std::vector<std::uint64_t> checksums;
    Index samples = 0;
    for (std::size_t i = 0; i < plan_.size(); ++i) {
      const PlannedShard& shard = plan_[i];
      if (shard.split != &split || std::ssize(faults_[i]) == shard.samples.size()) continue;
      const ShardIndex index = read_shard_index(file_of(shard));
      record.shards.push_back(index.record(shard_name(split.name, shard.number)));
      pack.files[record.shards.back().file] = file_of(shard);
      for (const auto& [name, values] : index.columns) {
        record.columns[name].insert(record.columns[name].end(), values.begin(), values.end());
      }
      checksums.insert(checksums.end(), index.checksums.begin(), index.checksums.end());
      samples += index.samples;
      depths.add(index);
      ++pack.report.shards;
      pack.report.bytes += index.file_bytes;
      pack_ranks_->advance();
    }
    if (checksums.empty() && split.may_be_empty) return {};
    if (checksums.empty()) refuse_as_empty(fmt::format("the split '{}'", split.name));

    pack.report.splits.push_back({split.name, samples});
    hasher.add(split.name).add(std::as_bytes(std::span(checksums)));
    for (const auto& [name, values] : record.columns) {
      hasher.add(name).add(std::as_bytes(std::span(values)));
    }
    pack.manifest.splits.push_back(std::move(record));
    std::vector<std::uint64_t> images = image_checksums(checksums, samples);
    std::ranges::sort(images);
    return images;
  }

  [[noreturn]] void refuse_as_empty(const std::string& what) const {
    throw BadInput("no image of {} can be used:{}", what, listed(all_faults()));
  }

  const Source* source_;
  const PackRanks* pack_ranks_;
  fs::path folder_;
  const PackOptions* options_;
  std::vector<PlannedShard> plan_;
  /// The faults found in each planned shard.
  std::vector<std::vector<std::string>> faults_;
  std::size_t fault_count_;
  std::optional<Checker> checker_;
  Index done_ = 0;
  Index total_ = 0;
};

}  // namespace

WrittenPack write_shards(const Source& source, const fs::path& folder, const PackOptions& options,
                         std::string_view option) {
  const std::optional<Source> divided = with_held_out_images(source, options.threads);
  WrittenPack pack = Packer(divided ? *divided : source, folder, options).run(option);
  pack.manifest.val_is_drawn = divided && divided->splits.size() > source.splits.size();
  return pack;
}

}  // namespace lockstep::data
