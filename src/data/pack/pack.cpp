// Where a pack goes: it is written in a hidden folder, and put in place when complete.

#include "lockstep/data/pack.hpp"

#include <algorithm>
#include <chrono>
#include <optional>
#include <set>
#include <system_error>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/layouts/source.hpp"
#include "lockstep/data/shards/copies.hpp"
#include "lockstep/data/shards/folders.hpp"
#include "lockstep/data/shards/manifest.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/lease.hpp"
#include "lockstep/io/outputs.hpp"

#include "data/pack/earlier_pack.hpp"
#include "data/pack/packer.hpp"
#include "data/pack/shard_plan.hpp"
#include "data/shards/shard.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

/// Raise it when the same source would give another pack, so that the cache makes a new one.
constexpr Index kPackingRules = 4;

bool is_shard_or_work(const std::string& name) {
  return is_shard_name(name) || name.starts_with(kWorkPrefix);
}

/// Complete or not, sound or not. Someone else's manifest.h5 does not count.
bool holds_pack(const fs::path& folder) {
  return std::ranges::any_of(names_in(folder), is_shard_or_work) || has_readable_manifest(folder);
}

bool holds_complete_pack(const fs::path& folder) {
  try {
    const Dataset dataset(folder);
    return true;
  } catch (const BadInput&) {
    return false;
  }
}

void refuse_other_files(const fs::path& out) {
  for (const std::string& name : names_in(out)) {
    const bool passing = io::is_lease_name(name) || io::names_drafts(name);
    if (passing || is_shard_or_work(name) || (name == kManifestName && holds_pack(out))) continue;
    throw BadInput("{} already holds {}, which is no part of a pack; choose a new or empty folder",
                   out.string(), name);
  }
}

/// Tells `files` of a pack's files: `shards`, and those of an earlier pack in `out`.
void expect_pack(io::Outputs& files, const fs::path& out, std::set<std::string> shards) {
  for (const std::string& name : names_in(out)) {
    if (is_shard_name(name)) shards.insert(name);
  }
  const auto own = [](const fs::path& file) {
    return io::same_job_if(io::has_checksum_header(file));
  };
  files.expect(std::move(shards), own);
  files.expect({std::string(kManifestName)}, own);
}

constexpr const char* kNoPack = "is no part of a pack; choose a new or empty folder";

/// Waits for its turn, so that what it then finds in `out` stays so.
void take_folder(const fs::path& out, const Source& source, const PackOptions& options,
                 std::optional<io::FolderLease>& lease) {
  refuse_other_files(out);
  create_folder(out);
  lease.emplace(out, io::LeaseOptions{.queue = true, .tell = options.tell, .poll = [&] {
                                        source.pack_ranks->advance();
                                      }});
  io::Outputs files(out, kNoPack);
  expect_pack(files, out, {});
  if (!packs_same_dataset(out, source)) {
    throw BadInput("{} holds the shards of another dataset. Choose another --out, or delete it",
                   out.string());
  }
  for (const std::string& name : names_in(out)) {
    if (io::names_drafts(name)) fs::remove_all(out / name);
  }
}

/// Every pack into `out` has the same work folder, so that one finds what another has left.
fs::path open_work_folder(const fs::path& out, const PackRanks& pack_ranks) {
  fs::path work = out / (std::string(kWorkPrefix) + "shards");
  const std::string token = pack_ranks.on_root([&] {
    create_folder(work);
    // The shards that are there may be private, and the new ones have yet to become so.
    if (std::error_code ignored; fs::exists(out / kManifestName)) {
      fs::permissions(work, fs::perms::owner_all, ignored);
    }
    std::string name = random_name();
    io::write_file(work / name, "");
    return name;
  });
  if (std::error_code ignored; !fs::exists(work / token, ignored)) {
    throw BadInput(
        "{} is another folder here than on rank 0. Pack into one that all hosts share, or on one "
        "host",
        out.string());
  }
  return work;
}

/// File by file, since `out` may be a mount point. It has a manifest only while it is complete.
void put_in_place(const WrittenPack& pack, const fs::path& work, const fs::path& out) {
  io::Outputs files(out, kNoPack);
  std::set<std::string> shards;
  for (const auto& [name, file] : pack.files) shards.insert(name);
  expect_pack(files, out, std::move(shards));
  for (const auto& [name, file] : pack.files) {
    // With a link, a pack that is killed here still has all its work.
    std::error_code no_links;
    fs::create_hard_link(file, files.drafts() / name, no_links);
    if (no_links) fs::rename(file, files.drafts() / name);
  }
  write_manifest(pack.manifest, files.drafts());
  // An equal pack stays complete throughout, for the jobs that are reading it.
  if (!io::holds_exactly(out / kManifestName, io::read_file(files.drafts() / kManifestName))) {
    fs::remove(out / kManifestName);
  }
  files.commit();
  fs::remove_all(work);
}

/// Changes with any file of the source, without reading one.
std::string cache_name(const Source& source, const PackOptions& options) {
  const fs::path root = fs::canonical(source.root);
  Hasher hasher;
  hasher.add(kPackingRules).add(root.native()).add(source.format).add(options.skip_bad ? 1 : 0);
  if (!source.variant.empty()) hasher.add(source.variant);
  for (const std::string& file : source.files) {
    hasher.add(file).add(stamp_of(root / file).version);
    source.pack_ranks->advance();
  }
  // A recipe may deal the same files to other splits.
  for (const SourceSplit& split : source.splits)
    hasher.add(split.name).add(std::ssize(split.origins));
  return fmt::format("{}-{:.16}", root.filename().string().substr(0, 200), hasher.hex());
}

/// Renaming a folder onto a full one fails, so the first job to finish wins, without a lock.
void enter_in_cache(const fs::path& staged, const fs::path& entry) {
  std::error_code error;
  fs::rename(staged, entry, error);
  if (!error || holds_complete_pack(entry)) return;
  const WorkFolder bin(entry.parent_path());
  fs::rename(entry, bin.path(), error);  // Damaged: by a purge of old files, say.
  fs::rename(staged, entry, error);
  if (error && !holds_complete_pack(entry)) {
    throw Failure("cannot put the packed dataset at {}: {}", entry.string(), error.message());
  }
}

}  // namespace

PackReport pack(const fs::path& source, const fs::path& out, const PackOptions& options) {
  if (holds_pack(source)) {
    throw BadInput("{} holds shards already; give it to `train` as --data", source.string());
  }
  const PackRanks pack_ranks(options);
  const Source listed = list_source(source, options, pack_ranks);
  std::optional<io::FolderLease> lease;
  pack_ranks.on_root([&] {
    take_folder(out, listed, options, lease);
    return std::string();
  });
  const fs::path work = open_work_folder(out, pack_ranks);
  const WrittenPack written = write_shards(listed, work, options, "--out");
  pack_ranks.on_root([&] {
    lease->require();
    put_in_place(written, work, out);
    if (options.packed) options.packed(written.report);
    return std::string();
  });
  return written.report;
}

fs::path find_or_pack(const fs::path& folder, const fs::path& cache, const PackOptions& options) {
  if (holds_pack(folder)) {
    if (const fs::path whole = fs::canonical(folder); is_copy(whole)) io::mark_in_use(whole);
    return folder;
  }
  const PackRanks pack_ranks(options);
  const Source source = list_source(folder, options, pack_ranks);
  const fs::path parent = cache_folder(cache);
  fs::path entry = parent / cache_name(source, options);
  io::mark_in_use(entry);
  if (holds_complete_pack(entry)) return entry;

  remove_abandoned(parent, std::chrono::hours(24));  // A younger one may be another job's.
  const WorkFolder staged(parent);
  const WorkFolder work(staged.path());
  const WrittenPack written = write_shards(source, work.path(), options, "--cache-dir");
  put_in_place(written, work.path(), staged.path());
  record_source(staged.path(),
                Hasher().add(fs::canonical(source.root).native()).add(source.variant).hex());
  enter_in_cache(staged.path(), entry);
  io::mark_in_use(entry);
  if (options.packed) options.packed(written.report);
  for (const std::string& removal : remove_old_copies(entry)) {
    if (options.tell) options.tell(removal);
  }
  return entry;
}

}  // namespace lockstep::data
